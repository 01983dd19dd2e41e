import { $, call, complain, count, element, percent, person, rowButton, spell } from "./common.js";
import { showProgress } from "./progress.js";

const N_KEYS = 9;
const DOUBLE_TAP_MS = 300;
let state = { classes: [], row: null };
let ticked = new Set();
let settling = ""; // why the row is to be settled
let busy = false;
let wantsUndo = false; // it was asked for during a save
let lastAnswerAt = -Infinity;

const hasSearch = () => state.classes.length > N_KEYS;

function show(view) {
  for (const main of document.querySelectorAll("main")) main.hidden = main.id !== view;
  for (const tab of document.querySelectorAll("nav button"))
    tab.ariaCurrent = tab.dataset.view === view;
  if (view === "answers") showAnswers();
  if (view === "progress") showProgress({ send, resume: () => send("row"), settle: open });
}

// Returns whether the server has confirmed it. Until then, the row stays on the page.
async function send(path, body = {}, view = "label", settles = "") {
  if (busy) {
    complain("That was not used, as the last step was still being saved.");
    return false;
  }
  busy = true;
  try {
    state = await call(path, body);
  } catch (error) {
    $("#status").textContent = "";
    complain(path === "label" || path === "skip" ? `Not saved. ${error.message}` : error.message);
    wantsUndo = false;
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
  show(view);
  render();
  if (wantsUndo) setTimeout(undo);
  return true;
}

async function open(row, settles = "") {
  if (await send("row", { row: row.position }, "label", settles)) $("#status").textContent = "";
}

// The second half of a double press or tap would answer the next row unseen.
function isTooSoon() {
  const now = performance.now();
  const isSecond = now - lastAnswerAt < DOUBLE_TAP_MS;
  if (isSecond) complain("That came too soon after the last answer, so it was not used.");
  else lastAnswerAt = now;
  return isSecond;
}

async function answer(labels) {
  if (isTooSoon()) return;
  const { position, number, audit, said } = state.row;
  const settle = Boolean(settling);
  if (!(await send("label", { row: position, labels, settle, said }))) return;
  const hasEnded = (audit && !state.row?.audit) || (!state.row && state.n_to_review === 0);
  if (settle || hasEnded) show("progress");
  $("#status").textContent = `Saved row ${number}: ${spell(labels)}`;
}

$("#skip").onclick = async () => {
  const { position, number, is_new } = state.row;
  if (!is_new) return send("row", {}, settling ? "progress" : "label");
  if (isTooSoon() || !(await send("skip", { row: position }))) return;
  $("#status").textContent = `Skipped row ${number}`;
};

async function undo() {
  wantsUndo = busy;
  if (busy || !(await send("undo"))) return;
  $("#status").textContent = "Took back your last step";
}
$("#undo").onclick = undo;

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
      : (row.audit ?? (state.n_to_review ? `Review: ${count(state.n_to_review)} to go` : ""));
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
  $("#search").hidden = !hasSearch();
  $("#search").value = "";
  document.activeElement.closest("main") && document.activeElement.blur();
  ticked = new Set(row.mine);
  renderClasses();
  focusSearch();
  scrollTo(0, 0);
}

// On a touch screen, the keyboard would cover the classes.
function focusSearch() {
  if (hasSearch() && !matchMedia("(pointer: coarse)").matches)
    $("#search").focus({ preventScroll: true });
}

const plain = (text) =>
  text.normalize("NFKD").replace(/\p{M}/gu, "").replace(/[_-]/g, " ").toLowerCase().trim();

// A class that is a digit has that key, and then no digit may stand for another class.
function keyOf(name, place) {
  if (hasSearch()) return null;
  const hasNumbers = state.classes.some((each) => /^[-+]?[\d.]+$/.test(each.name));
  if (hasNumbers) return /^\d$/.test(name) ? name : null;
  return String(place + 1);
}

// The best matches come first, and among equal ones the likeliest.
function search(query, chance) {
  const match = ({ name }) =>
    (plain(name) === query) +
    plain(name).startsWith(query) +
    ` ${plain(name)}`.includes(` ${query}`);
  const letters = ({ name, description }) => plain(`${name} ${description}`).replaceAll(" ", "");
  return state.classes
    .filter((each) => query.split(" ").every((word) => letters(each).includes(word)))
    .sort((a, b) => match(b) - match(a) || chance(b) - chance(a));
}

function renderClasses() {
  const query = plain($("#search").value);
  const chances = new Map(state.row.chances);
  const chance = ({ name }) => chances.get(name) ?? 0;
  const ranked = search(query, chance);
  const onEnter = query || (chances.size && !state.tags) ? ranked[0] : null;
  // A class with a key keeps its place. Among many, the likeliest must be in view.
  const buttons = (hasSearch() ? ranked : state.classes).map((each, place) => {
    const { name, description } = each;
    const key = keyOf(name, place);
    const button = element(
      "button",
      { onclick: () => choose(name), ariaPressed: ticked.has(name), value: name },
      key && element("kbd", {}, key),
      element("span", {}, element("bdi", {}, name), element("small", {}, description)),
      each === onEnter && element("small", { className: "enter" }, "Enter"),
      chances.has(name) && element("small", {}, percent(chance(each))),
    );
    if (key) button.dataset.key = key;
    button.classList.toggle("likeliest", each === onEnter);
    button.style.setProperty("--share", percent(chance(each)));
    return button;
  });
  $("#classes").replaceChildren(...buttons);
  $("#classes").scrollTop = 0;
  if (!buttons.length)
    $("#classes").append(element("p", { className: "hint" }, "No class matches. You can add one."));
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
  renderClasses();
  focusSearch();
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
  const hadClasses = state.classes.length > 0;
  if (!(await send("add_classes", { classes, row: state.row?.position }, "label", settling))) {
    $("#ask-classes .error").textContent = $("#problem").textContent;
    return complain("");
  }
  $("#ask-classes").close();
  document.activeElement.blur();
  if (state.tags && hadClasses) ticked = new Set([...before, ...classes.map(({ name }) => name)]);
  $("#status").textContent = `Added ${spell(classes.map(({ name }) => name))}`;
  if (!state.row) return;
  // Among many classes, one that the model has not seen would be out of sight.
  if (hasSearch() && !state.tags && classes.length === 1) $("#search").value = classes[0].name;
  renderClasses();
  focusSearch();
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

// A double click counts once, however slow the system lets it be.
addEventListener(
  "click",
  (event) => event.detail > 1 && event.target.closest("main button") && event.stopPropagation(),
  true,
);
// A clicked button would otherwise keep the focus, and take the next Enter.
addEventListener("click", (event) => event.detail && event.target.closest("main button")?.blur());

// On an AZERTY or Arabic keyboard, the place of a key says which digit or letter it is.
function latinKey({ key, code }) {
  if (/^[a-z0-9/]$/i.test(key)) return key.toLowerCase();
  return code.match(/^(?:Digit|Key)(.)$/)?.[1].toLowerCase();
}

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
  const accepts = view?.querySelector(".likeliest");
  const onEnter = accepts ?? ($("#search").value ? null : view?.querySelector("#save"));
  let control;
  if (step && choices.length && !target.matches("#texts")) {
    choices[Math.max(choices.indexOf(target) + step, 0)]?.focus();
    return event.preventDefault();
  } else if (target.matches("input")) {
    if (key === "Escape") target.blur();
    if (key === "Enter") control = target.matches("#search") ? onEnter : target.value && choices[0];
  } else if (key === "Enter") {
    control = target.matches("button") ? target : onEnter;
  } else {
    control = [...document.querySelectorAll("[data-key]")].find(
      (each) => each.dataset.key === latinKey(event) && each.offsetParent,
    );
  }
  if (!control?.offsetParent) return;
  event.preventDefault();
  // A held key would answer rows unseen.
  if (!event.repeat) control.matches("input") ? control.focus() : control.click();
});

if (person.name) send("row");
else $("#ask-name").showModal();
