import { $, call, complain, count, element, percent, request, rowButton, spell } from "./common.js";

const AUDIT_SIZE = 50;
let timer;
let actions;
let isOffline = false;
const shown = new Map();

// Polling must not replace what the keyboard's focus is on, unless it has changed.
function fill(selector, data, build) {
  if (shown.get(selector) === JSON.stringify(data)) return;
  shown.set(selector, JSON.stringify(data));
  $(selector).replaceChildren(...build(data));
}

const line = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
const range = ({ low, high }) => `${percent(low)} to ${percent(high)}`;
const hint = (text) => [element("p", { className: "hint" }, text)];
const toSettle = (row, why) => rowButton(row, why, () => actions.settle(row, why));

function advice(stop, nToReview) {
  if (nToReview === 0) return "The review is finished, so you can download the result.";
  if (nToReview) return `The model's labels are fixed. Rows left to review: ${count(nToReview)}.`;
  const review = "A review fixes the model's labels, and lists the rows that a person should check.";
  if (stop == null) return review;
  if (stop) return `More labels are unlikely to improve the model. ${review}`;
  return `More labels may still improve the model. ${review}`;
}

function render({
  classes,
  people,
  audit,
  disagreements,
  assessment,
  suspects,
  n_labelled,
  n_rows,
  n_to_review,
}) {
  const { accuracy, shares, stop, n_unaudited } = assessment.result ?? {};
  fill("#accuracy", [accuracy, audit.n_answered, assessment.error], () => {
    if (accuracy)
      return [
        element("b", {}, percent(accuracy.estimate)),
        `of the model's labels are right (95% interval: ${range(accuracy)}).`,
      ];
    return [assessment.error ?? (audit.n_answered ? "Measuring…" : "Not measured yet.")];
  });
  $("#audited").textContent =
    (audit.n_drawn
      ? `${audit.n_answered} of the audit's ${audit.n_drawn} rows are answered. `
      : "") +
    (audit.n_drawn > audit.n_answered + audit.n_open
      ? "Skipped rows may make the accuracy look too high. "
      : "") +
    (n_unaudited ? `It does not yet stand for ${count(n_unaudited)} of the rows. ` : "") +
    "In an audit you label random rows without seeing the model's suggestion. These answers test the model.";
  $("#audit").textContent = audit.n_open
    ? "Continue the audit"
    : `Audit ${AUDIT_SIZE} ${audit.n_drawn ? "more " : ""}rows`;
  $("#audit").onclick = () =>
    audit.n_open ? actions.resume() : actions.send("audit", { n: AUDIT_SIZE });
  $("#advice").textContent =
    `People have labelled ${count(n_labelled)} of ${count(n_rows)} rows. ` +
    advice(stop, n_to_review);
  $("#start-review").hidden = n_to_review != null;
  $("#in-review").hidden = n_to_review == null;
  $("#continue-review").hidden = !n_to_review;

  fill("#by-class", [classes, shares], () => [
    line("th", ["Class", "Labels", ...(shares ? ["Share of all rows"] : [])]),
    ...classes.map(({ name, n }) => {
      const remove = element(
        "button",
        { onclick: () => actions.send("remove_class", { label: name }, "progress") },
        "Remove",
      );
      const share = shares?.find((each) => each.name === name);
      const estimate = share
        ? element(
            "span",
            {},
            `${percent(share.estimate)} `,
            element("small", {}, `(${range(share)})`),
          )
        : "";
      return line("td", [
        name,
        n ? count(n) : element("span", {}, remove, " 0"),
        ...(shares ? [estimate] : []),
      ]);
    }),
  ]);
  $("#shares").textContent = shares
    ? "The shares combine the model with the audit, and have 95% intervals."
    : "An audit also tells each class's share of all rows.";
  fill("#by-person", people, () => [
    line("th", ["Name", "Answers"]),
    ...people.map(({ name, n }) => line("td", [name, count(n)])),
  ]);
  fill("#disagreements", disagreements, () =>
    disagreements.length
      ? disagreements.map((row) =>
          toSettle(row, row.answers.map((a) => `${a.name}: ${spell(a.labels)}`).join(" · ")),
        )
      : hint("No row has differing answers."),
  );
  fill("#suspects", [suspects.result, suspects.error], ([rows, error]) =>
    rows?.length
      ? rows.map((row) =>
          toSettle(
            row,
            `Labelled ${spell(row.labels)}, but the model suggests ${spell(row.suggested)}`,
          ),
        )
      : hint(error ?? (rows ? "The model disputes no label." : "Checking the labels…")),
  );
}

export async function showProgress(given) {
  actions = given;
  clearTimeout(timer);
  if ($("#progress").hidden) return;
  try {
    render(await call("progress"));
    if (isOffline) complain("");
    isOffline = false;
  } catch (error) {
    isOffline = true;
    complain(error.message);
  }
  clearTimeout(timer);
  timer = setTimeout(showProgress, 1000, given);
}

$("#start-review").onsubmit = (event) => {
  event.preventDefault();
  actions.send("review", { accuracy: Number(event.target.accuracy.value) || null });
};
$("#continue-review").onclick = () => actions.resume();
$("#resume-labelling").onclick = () => actions.send("resume_labelling");

$("#download").onclick = async () => {
  $("#download").disabled = true;
  $("#notice").textContent = "Labelling every row…";
  try {
    const response = await request("download", {}, 3600);
    const about = JSON.parse(response.headers.get("Skhet-File"));
    const href = URL.createObjectURL(await response.blob());
    element("a", { href, download: about.name }).click();
    setTimeout(URL.revokeObjectURL, 60_000, href);
    $("#notice").textContent = about.summary;
  } catch (error) {
    $("#notice").textContent = error.message;
  }
  $("#download").disabled = false;
};
