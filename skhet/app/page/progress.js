// The view of the four steps, with the classes, the people and the doubtful labels.
import { listAnswers } from "./answers.js";
import {
  $, all, complain, count, counted, element, hint, percent, rowButton, sayEntry, spell,
} from "./common.js";
import { askNewName } from "./dialogs.js";
import { send } from "./job.js";
import { openRow } from "./label.js";
import { call, request } from "./server.js";
import { currentStep } from "./steps.js";

const AUDIT_SIZE = 50;
const PAUSE_MS = 1000;
const drawnData = new Map();
let timer;
let nRequests = 0;
let isOffline = false;

// Polling must not replace what the keyboard's focus is on, unless it has changed.
function fill(selector, data, build) {
  if (drawnData.get(selector) === JSON.stringify(data)) return;
  drawnData.set(selector, JSON.stringify(data));
  $(selector).replaceChildren(...build());
}

const line = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
const range = ({ low, high }) => `${percent(low)} to ${percent(high)}`;
const link = (text, onclick) => element("button", { className: "link", onclick }, text);

// Labelling has no end of its own, so the advice to stop decides when the next step is due.
function dueStep(progress) {
  const step = currentStep(progress);
  if (step !== "label") return step;
  if (progress.n_in_audit) return progress.accuracy.error ? "label" : "review";
  return progress.may_stop ? "audit" : "label";
}

function markDueStep(progress) {
  const due = $(`#step-${dueStep(progress)}`);
  for (const card of all(".step")) {
    card.classList.toggle("due", card === due);
    for (const button of card.querySelectorAll(".main"))
      button.classList.toggle("primary", card === due);
  }
}

function drawLabelling({ n_labelled, n_rows, n_skipped, n_to_audit, n_to_review, may_stop }) {
  let advice = "More labels may still improve the model, which labels the other rows.";
  if (may_stop) advice = "More labels are unlikely to improve the model, so go on.";
  if (n_to_review !== null) advice = "The model learns nothing more during the review.";
  if (n_labelled === n_rows) advice = "";
  $("#labelled").textContent =
    `People have labelled ${count(n_labelled)} of ${count(n_rows)} rows. ${advice}`;
  $("#continue").hidden = n_to_review !== null || n_to_audit > 0;
  $("#resume-labelling").hidden = n_to_review === null;
  $("#list-skips").hidden = !n_skipped;
  $("#list-skips").textContent = `Show ${counted(n_skipped, "skipped row")}`;
}

function drawAudit({ accuracy, n_in_audit, n_to_audit }) {
  const { result, error, is_current } = accuracy;
  const hasAnswers = n_in_audit > n_to_audit;
  fill("#accuracy", [accuracy, hasAnswers], () => {
    if (!is_current && hasAnswers) return ["Measuring…"];
    if (!result) return [error ?? "Not measured yet."];
    return [
      element("b", {}, percent(result.estimate)),
      `of the model's labels are right (95% interval: ${range(result)}).`,
    ];
  });
  const notes = ["An audit tests the model: you label random rows without its suggestion."];
  if (n_to_audit) notes.push(`${count(n_to_audit)} of its ${count(n_in_audit)} rows are still open.`);
  if (result && is_current) {
    if (result.n_answered + n_to_audit < n_in_audit)
      notes.push("Its skipped rows may make the accuracy look too high.");
    if (result.n_unaudited)
      notes.push(`It does not yet stand for ${counted(result.n_unaudited, "row")}.`);
    if (!n_to_audit) notes.push("More rows narrow the interval.");
  }
  $("#audited").textContent = notes.join(" ");
  const more = n_in_audit ? "more rows" : "rows";
  $("#audit").textContent = n_to_audit ? "Continue the audit" : `Audit ${AUDIT_SIZE} ${more}`;
  $("#audit").onclick = () => (n_to_audit ? send("row") : send("audit", { n: AUDIT_SIZE }));
}

function reviewAdvice({ n_to_review, n_skipped, n_in_audit }) {
  if (n_to_review === null) {
    const tip = n_in_audit ? "" : " To aim for an accuracy, do the audit first.";
    return `The model labels every row, and you check those that it is unsure of.${tip}`;
  }
  if (n_to_review) return `${counted(n_to_review, "row")} left to check, the least sure first.`;
  const skips = n_skipped ? " Skipped rows may still be marked for review in it." : "";
  return `The review is finished, so you can download the result.${skips}`;
}

function drawReview(progress) {
  $("#advice").textContent = reviewAdvice(progress);
  $("#start-review").hidden = progress.n_to_review !== null;
  $("#continue-review").hidden = !progress.n_to_review;
}

function drawClassTable({ classes, accuracy }) {
  const shares = accuracy.result?.shares;
  const classLine = (each) => {
    const { name, n } = each;
    const cells = [link(name, () => listAnswers({ label: name })), count(n)];
    if (shares) {
      const share = shares.find((estimate) => estimate.name === name);
      const interval = share && element("small", {}, range(share));
      cells.push(element("span", {}, share && percent(share.estimate), interval));
    }
    const rename = link("Rename", () => askNewName(each, classes));
    rename.ariaLabel = `Rename or merge ${name}`;
    const remove = link("Remove", () => send("remove_class", { label: name }, "progress"));
    return line("td", [...cells, element("span", {}, !n && remove, rename)]);
  };
  const headings = shares ? ["Class", "Labels", "Of all rows", ""] : ["Class", "Labels", ""];
  fill("#by-class", [classes, shares], () => [line("th", headings), ...classes.map(classLine)]);
  $("#shares").textContent = shares
    ? "The shares combine the model with the audit, and have 95% intervals."
    : "An audit also tells each class's share of all rows.";
}

function drawPeople({ people }) {
  const personLine = ({ name, n }) =>
    line("td", [link(name, () => listAnswers({ person: name })), count(n)]);
  fill("#by-person", people, () => [line("th", ["Name", "Answers"]), ...people.map(personLine)]);
}

function drawDisagreements({ disagreements }) {
  fill("#disagreements", disagreements, () => {
    if (!disagreements.length) return [hint("No row has differing answers.")];
    return disagreements.map((row) =>
      rowButton(row, row.said.map(sayEntry).join(" · "), () => openRow(row, "progress")),
    );
  });
}

function drawSuspects({ suspects }) {
  fill("#suspects", suspects, () => {
    if (!suspects.result) return [hint(suspects.error ?? "Checking the labels…")];
    if (!suspects.result.length) return [hint("The model disputes no label.")];
    return suspects.result.map((row) => {
      const doubt = `The model suggests ${spell(row.suggested)}.`;
      const detail = `Labelled ${spell(row.labels)}. ${doubt}`;
      return rowButton(row, detail, () => openRow(row, "progress", doubt));
    });
  });
}

function draw(progress) {
  markDueStep(progress);
  drawLabelling(progress);
  drawAudit(progress);
  drawReview(progress);
  drawClassTable(progress);
  drawPeople(progress);
  drawDisagreements(progress);
  drawSuspects(progress);
  const { dataset } = $("#progress");
  if (dataset.wanted) $(`#step-${dataset.wanted}`).scrollIntoView({ block: "nearest" });
  delete dataset.wanted;
}

async function poll() {
  clearTimeout(timer);
  if ($("#progress").hidden) return;
  const number = ++nRequests;
  try {
    const progress = await call("progress");
    if (number !== nRequests) return;
    draw(progress);
    if (isOffline) complain();
    isOffline = false;
  } catch (error) {
    if (number !== nRequests) return;
    isOffline = true;
    complain(error.message);
  }
  timer = setTimeout(poll, PAUSE_MS);
}

async function download() {
  $("#download").disabled = true;
  $("#summary").textContent = "Labelling every row…";
  try {
    const { headers, content } = await request("download");
    const about = JSON.parse(headers.get("Skhet-File"));
    const href = URL.createObjectURL(content);
    element("a", { href, download: about.name }).click();
    setTimeout(URL.revokeObjectURL, 60_000, href);
    $("#summary").textContent = `${about.name} is in your downloads. ${about.summary}`;
  } catch (error) {
    $("#summary").textContent = error.message;
  }
  $("#download").disabled = false;
  $("#step-download").scrollIntoView({ block: "nearest" });
}

$("#progress").addEventListener("show", () => {
  // The last figure may be from before the answers that were given since.
  fill("#accuracy", null, () => ["…"]);
  $("#step-review .error").textContent = "";
  poll();
});
$("#continue").onclick = $("#continue-review").onclick = () => send("row");
$("#list-skips").onclick = () => listAnswers({ onlySkips: true });
$("#resume-labelling").onclick = () => send("resume_labelling");
$("#start-review").onsubmit = async (event) => {
  event.preventDefault();
  const reason = $("#step-review .error");
  reason.textContent = "";
  const error = await send("review", { accuracy: Number(event.target.accuracy.value) || null });
  if (!error || $("#progress").hidden) return;
  reason.textContent = error.message;
  complain();
};
$("#download").onclick = download;
