import { $, call, complain, count, element, percent, person, rowButton, spell } from "./common.js";
import { showProgress } from "./progress.js";

const N_BUTTONS = 9;
const DOUBLE_TAP_MS = 300;
let state = { classes: [], row: null };
let ticked = new Set();
let settling = ""; // why the row is to be settled
let busy = false;

function show(view) {
  for (const main of document.querySelectorAll("main")) main.hidden = main.id !== view;
  for (const tab of document.querySelectorAll("nav button"))
    tab.ariaCurrent = tab.dataset.view === view;
  if (view === "answers") showAnswers();
  if (view === "progress") showProgress({ send, resume: () => send("row"), settle: open });
}

// Returns whether the server has confirmed it. Until then, the row stays on the page.
async function send(path, body = {}, view = "label", settles = "") {
  if (busy) return false;
  busy = true;
  try {
    state = await call(path, body);
  } catch (error) {
    $("#status").textContent = "";
    complain(path === "row" ? error.message : `Not saved. ${error.message}`);
    return false;
  } finally {
    busy = false;
  }
  settling = settles;
  complain(
    state.error
      ? `Your answers are saved, but the model cannot learn from them. ${state.error}`
      : "",
  );
  render();
  show(view);
  return true;
}

async function open(row, settles = "") {
  if (await send("row", { row: row.position }, "label", settles)) $("#status").textContent = "";
}

async function answer(labels) {
  const { position, number, audit, said } = state.row;
  const settle = Boolean(settling);
  if (!(await send("label", { row: position, labels, settle, said }))) return;
  if (settle || (audit && !state.row?.audit)) show("progress");
  $("#status").textContent = `Saved row ${number}: ${spell(labels)}`;
}

$("#skip").onclick = async () => {
  const { position, number, is_new } = state.row;
  if (!is_new) return send("row", {}, settling ? "progress" : "label");
  if (!(await send("skip", { row: position }))) return;
  $("#status").textContent = `Skipped row ${number}`;
};

$("#undo").onclick = async () => {
  if (!(await send("undo"))) return;
  $("#status").textContent = "Took back your last step";
};

function render() {
  const { row, classes, tags } = state;
  document.title = `${state.title} – skhet`;
  $("#title").textContent = state.title;
  $("#person").textContent = person.name;
  $("#row").hidden = $("#asking").hidden = $("#skip").disabled = !row;
  $("#nothing").hidden = Boolean(row);
  if (!classes.length) askClasses();
  if (!row) return;
  $("#number").textContent = `Row ${row.number}`;
  $("#count").textContent = `${count(state.n_labelled)} of ${count(state.n_rows)} labelled`;
  $("#badge").textContent = settling
    ? `${settling}. Your answer settles this row.`
    : row.mine
      ? "Correcting your answer"
      : (row.audit ?? "");
  $("#badge").hidden = !$("#badge").textContent;
  $("#texts").replaceChildren(
    ...row.texts.map(([name, text]) =>
      element("div", {}, element("h3", {}, name), element("p", { dir: "auto" }, text)),
    ),
  );
  $("#fields").replaceChildren(
    ...row.fields.map(([name, text]) =>
      element("div", {}, element("dt", {}, name), element("dd", { dir: "auto" }, text)),
    ),
  );
  $("#texts").scrollTop = 0;
  $("#question").textContent = tags ? "Which tags apply?" : "Which class is it?";
  $("#skip").firstChild.data = row.is_new ? "Skip " : "Leave as is ";
  $("#search").hidden = classes.length <= N_BUTTONS;
  $("#search").value = "";
  document.activeElement.closest("main") && document.activeElement.blur();
  ticked = new Set(row.mine);
  renderClasses();
  scrollTo(0, 0);
}

const plain = (text) =>
  text.normalize("NFKD").replace(/\p{M}/gu, "").replaceAll("_", " ").toLowerCase().trim();

function renderClasses() {
  const query = plain($("#search").value);
  const chances = new Map(state.row.chances);
  const chance = ({ name }) => chances.get(name) ?? 0;
  const match = ({ name }) =>
    (plain(name) === query) + plain(name).startsWith(query) + plain(name).includes(query);
  const found = state.classes
    .filter(({ name, description }) =>
      query.split(" ").every((word) => plain(`${name} ${description}`).includes(word)),
    )
    .sort((a, b) => match(b) - match(a) || chance(b) - chance(a));
  const listed = found.filter(({ name }, i) => i < N_BUTTONS || ticked.has(name));
  const buttons = listed.map(({ name, description }, i) => {
    const button = element(
      "button",
      { onclick: () => choose(name), ariaPressed: ticked.has(name), value: name },
      i < N_BUTTONS && element("kbd", {}, i + 1),
      element("span", {}, element("bdi", {}, name), element("small", {}, description)),
      chances.has(name) && element("small", {}, percent(chances.get(name))),
    );
    button.dataset.key = i + 1;
    button.style.setProperty("--share", percent(chances.get(name) ?? 0));
    return button;
  });
  const rest = found.length
    ? `Search for the other ${found.length - listed.length}.`
    : "No class matches. You can add one.";
  $("#classes").replaceChildren(
    ...buttons,
    ...(found.length > listed.length || !found.length
      ? [element("p", { className: "hint" }, rest)]
      : []),
  );
  $("#save").hidden = !state.tags;
  $("#save").replaceChildren(
    `Save ${ticked.size ? spell([...ticked]) : "with no tag"} `,
    element("kbd", {}, "Enter"),
  );
}

function choose(name) {
  if (!state.tags) return answer([name]);
  if (!ticked.delete(name)) ticked.add(name);
  $("#search").value = "";
  $("#search").blur();
  renderClasses();
}

async function showAnswers() {
  const query = $("#filter").value;
  try {
    const rows = await call("answers", { query });
    if (query !== $("#filter").value) return;
    $("#mine").replaceChildren(
      ...rows.map((row) => rowButton(row, spell(row.labels), () => open(row))),
    );
    if (!rows.length)
      $("#mine").append(
        element("p", {}, query ? "No answer matches." : "You have not answered yet."),
      );
    if (document.activeElement !== $("#filter")) $("#mine button")?.focus();
  } catch (error) {
    complain(error.message);
  }
}

function addDraft(value = "") {
  $("#drafts").append(
    element("input", {
      value,
      placeholder: "Name",
      ariaLabel: "Name of the class",
      maxLength: 200,
    }),
    element("input", {
      placeholder: "Description (optional)",
      ariaLabel: "Description of the class",
      maxLength: 1000,
    }),
  );
}

function askClasses() {
  if ($("#ask-classes").open) return;
  const isFirst = !state.classes.length;
  $("#ask-classes h2").textContent = isFirst
    ? `Which ${state.tags ? "tags" : "classes"} are there?`
    : "A new class";
  $("#ask-classes .error").textContent = "";
  $("#drafts").replaceChildren();
  addDraft($("#search").value);
  if (isFirst) addDraft();
  $("#ask-classes").showModal();
}

$("#drafts").oninput = () => $("#drafts input:nth-last-child(2)").value && addDraft();
$("#ask-classes form").onsubmit = async (event) => {
  event.preventDefault();
  const values = [...$("#drafts").children].map((input) => input.value.trim());
  const classes = values.flatMap((name, i) =>
    i % 2 || !name ? [] : [{ name, description: values[i + 1] }],
  );
  const before = ticked;
  if (!(await send("add_classes", { classes, row: state.row?.position }, "label", settling))) {
    $("#ask-classes .error").textContent = $("#problem").textContent;
    return complain("");
  }
  $("#ask-classes").close();
  document.activeElement.blur();
  ticked = before;
  $("#status").textContent = `Added ${spell(classes.map(({ name }) => name))}`;
  if (!state.row) return;
  // Among many classes, one that the model has not seen would be out of sight.
  if (!$("#search").hidden && classes.length === 1) $("#search").value = classes[0].name;
  renderClasses();
};
$("#ask-name form").onsubmit = (event) => {
  event.preventDefault();
  person.name = event.target.person.value.trim();
  $("#ask-name").close();
  document.activeElement.blur();
  send("row");
};
$("#ask-name").onclose = () => person.name || $("#ask-name").showModal();
$("#person").onclick = () => $("#ask-name").showModal();
$("#cancel").onclick = () => $("#ask-classes").close();
$("#new").onclick = askClasses;
$("#save").onclick = () => answer([...ticked]);
$("#search").oninput = renderClasses;
$("#filter").oninput = showAnswers;
for (const tab of document.querySelectorAll("nav button")) {
  tab.onclick = () => (
    tab.blur(),
    tab.dataset.view === "label" && !state.row ? send("row") : show(tab.dataset.view)
  );
}

// The second half of a double click would answer the next row unseen. Not every
// browser counts taps in `detail`.
let lastTap = -Infinity;
addEventListener(
  "click",
  (event) => {
    const isSecond = event.detail > 1 || event.timeStamp - lastTap < DOUBLE_TAP_MS;
    if (event.pointerType === "touch") lastTap = event.timeStamp;
    if (isSecond && event.target.closest("main button")) {
      event.stopPropagation();
      event.preventDefault();
    }
  },
  true,
);
// A clicked button would otherwise keep the focus, and take the next Enter.
addEventListener("click", (event) => event.detail && event.target.closest("main button")?.blur());

addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (
    event.ctrlKey ||
    event.metaKey ||
    event.altKey ||
    event.isComposing ||
    $("dialog[open]") ||
    target.matches("select")
  )
    return;
  const view = $("main:not([hidden])");
  const choices = [...(view?.querySelectorAll("#classes button, .rows button") ?? [])];
  const step = { ArrowDown: 1, ArrowUp: -1 }[key];
  let control;
  if (step && choices.length && !target.matches("#texts")) {
    choices[Math.max(choices.indexOf(target) + step, 0)]?.focus();
    return event.preventDefault();
  } else if (target.matches("input")) {
    if (key === "Escape") target.blur();
    if (key === "Enter" && target.value) control = choices[0];
  } else if (key === "Enter") {
    control = target.matches("button") ? target : view?.querySelector("#save");
  } else {
    control = [...document.querySelectorAll("[data-key]")].find(
      (each) => each.dataset.key === key.toLowerCase() && each.offsetParent,
    );
  }
  if (!control?.offsetParent) return;
  event.preventDefault();
  // A held key would answer rows unseen.
  if (!event.repeat) control.matches("input") ? control.focus() : control.click();
});

if (person.name) send("row");
else $("#ask-name").showModal();
