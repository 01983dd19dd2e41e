// The view in which a person answers one row.
import { browsingOrder, classKeys, needsSearch, plain, searchClasses } from "./classes.js";
import { $, all, complain, count, element, hint, percent, sayEntry, showStep, spell } from "./common.js";
import { job, refuseIfBusy, send, undo } from "./job.js";
import { Refusal, person } from "./server.js";
import { countdown, currentStep, guidance } from "./steps.js";

// An answer that comes sooner is the second half of a double press.
const READING_MS = 250;
let drawn = null; // the position of the row on the page
let drawnAt = -Infinity;
let ticked = new Set();
let origin = null; // for a row that was chosen from a list: its position, that view, and a note

const isTouchScreen = () => matchMedia("(pointer: coarse)").matches;
const isAnswered = (row) => row.said.some(({ kind }) => kind !== "skip");
const originOf = (row) => (origin?.position === row.position ? origin : null);

export function openRow({ position }, view, note = "") {
  if (refuseIfBusy()) return;
  origin = { position, view, note };
  send("row", { row: position });
}

function refuseIfUnseen() {
  if (refuseIfBusy()) return true;
  const isLoading = all("#pictures img").some((picture) => !picture.complete);
  const isUnseen = isLoading || performance.now() - drawnAt < READING_MS;
  if (isUnseen) complain("That was not used, as it came before you could see this row.");
  return isUnseen;
}

// Leaves the row, for the list that it was chosen from or else for the next row.
async function leaveRow(action, body) {
  const { row } = job.state;
  const step = currentStep(job.state);
  $("#search").value = "";
  const error = await send(action, body, originOf(row)?.view);
  if (error instanceof Refusal) {
    // Someone else may have changed the row or the classes.
    const message = $("#problem").textContent;
    if (!(await send("row", { row: row.position }))) complain(message);
  }
  if (error) return;
  origin = null;
  const hasEnded = step !== "label" && currentStep(job.state) !== step;
  if (hasEnded && !job.isBusy) showStep(step === "audit" ? "audit" : "download");
}

function answer(labels) {
  if (refuseIfUnseen()) return;
  const { row, revision } = job.state;
  leaveRow("label", { row: row.position, labels, seen: isAnswered(row) ? revision : null });
}

function skip() {
  const { row } = job.state;
  if (refuseIfUnseen()) return;
  if (row.said.length) leaveRow("row");
  else leaveRow("skip", { row: row.position });
}

function choose(name, event) {
  if (job.state.tags) return tick(name);
  // The system may allow a double click more time than READING_MS.
  if (event.detail > 1) return complain("That was not used, as it was part of a double click.");
  answer([name]);
}

function tick(name) {
  if (refuseIfBusy()) return;
  if (!ticked.delete(name)) ticked.add(name);
  if ($("#search").value) {
    $("#search").value = "";
    drawClasses();
  }
  drawTicks();
  document.activeElement.blur();
  focusSearch();
}

// On a touch screen, the keyboard would cover the classes.
function focusSearch() {
  if (!isTouchScreen()) $("#search").focus({ preventScroll: true });
}

function draw({ detail: action }) {
  const { row, title, classes } = job.state;
  document.title = `${title} – skhet`;
  $("#title").textContent = title;
  $("#person").textContent = person.name;
  drawSteps();
  $("#row").hidden = $("#asking").hidden = $("#skip").disabled = !row;
  $("#nothing").hidden = Boolean(row);
  document.body.classList.toggle("searching", needsSearch(classes));
  $("#search").hidden = !needsSearch(classes);
  if (!needsSearch(classes)) $("#search").value = "";
  const isNewRow = row?.position !== drawn;
  if (isNewRow && drawn !== null) drawnAt = performance.now();
  drawn = row?.position;
  if (!row) return;
  if (isNewRow) drawCells(row);
  drawCaption(row);
  updateTicks(action, isNewRow);
  // Among many classes, one that the model has not seen would be out of sight.
  if (action === "add_classes") {
    const isOneOfMany = needsSearch(classes) && !job.state.tags && job.state.ticked.length === 1;
    $("#search").value = isOneOfMany ? job.state.ticked[0] : "";
  }
  drawClasses();
  if ($("#label").contains(document.activeElement)) document.activeElement.blur();
  focusSearch();
}

function updateTicks(action, isNewRow) {
  const { row, tags, classes, ticked: given } = job.state;
  const standing = row.mine ?? (row.said.length === 1 ? row.said[0].labels : []);
  let names = isNewRow || action !== "row" ? standing : [...ticked];
  if (action === "undo" && tags && !isAnswered(row)) names = given ?? [];
  if (action === "add_classes") {
    const areFirstClasses = given.length === classes.length;
    names = tags && !areFirstClasses ? [...ticked, ...given] : [...ticked];
  }
  ticked = new Set(names.filter((name) => classes.some((each) => each.name === name)));
}

function drawSteps() {
  const step = currentStep(job.state);
  for (const button of all("#steps button")) button.ariaCurrent = button.value === step && "step";
  $("#guidance").textContent = guidance(job.state);
}

function drawCaption(row) {
  const { n_labelled, n_rows, tags } = job.state;
  $("#number").textContent = `Row ${row.number}`;
  $("#count").textContent = `${count(n_labelled)} of ${count(n_rows)} labelled`;
  $("#badge").textContent = badge(row);
  $("#badge").hidden = !$("#badge").textContent;
  $("#question").textContent = tags ? "Which tags apply?" : "Which class is it?";
  $("#skip span").textContent = row.said.length ? "Leave as is" : "Skip";
}

function badge(row) {
  if (!row.said.length) return countdown(job.state);
  const note = originOf(row)?.note;
  const said = row.said.map(sayEntry).join(" · ");
  if (!isAnswered(row)) return said;
  if (row.mine && row.said.length === 1 && !note) return "Correcting your answer";
  return `${said}. ${note ?? ""} Your answer settles this row.`;
}

function drawCells({ pictures, texts, fields }) {
  const cell = (nameTag, textTag) => ([name, text]) =>
    element("div", {}, element(nameTag, {}, name), element(textTag, { dir: "auto" }, text));
  $("#pictures").replaceChildren(...pictures.map(drawPicture));
  $("#texts").replaceChildren(...texts.map(cell("h3", "p")));
  $("#fields").replaceChildren(...fields.map(cell("dt", "dd")));
  $("#cells").scrollTop = 0;
}

function drawPicture({ name, address }) {
  const picture = element("img", { src: address, alt: `The picture in column ${name}` });
  picture.onerror = async () => {
    const note = element("p", { className: "error" }, "The picture could not be loaded.");
    picture.replaceWith(note);
    const response = await fetch(address).catch(() => null);
    if (response?.status === 400) note.textContent = await response.text();
  };
  return picture;
}

function drawClasses() {
  const { row, classes, tags } = job.state;
  const query = plain($("#search").value);
  const chances = new Map(row.chances);
  const keys = classKeys(classes);
  const ranked = searchClasses(classes, query, chances);
  // A class that was renamed since the last fit has no chance yet, and may be the likeliest.
  const names = new Set(classes.map(({ name }) => name));
  const hasSuggestion = chances.size && !tags && row.chances.every(([name]) => names.has(name));
  const onEnter = query || hasSuggestion ? ranked[0] : null;
  let listed = classes; // a class with a key keeps its place
  if (needsSearch(classes)) listed = query ? ranked : browsingOrder(ranked, chances);
  $("#classes").replaceChildren(
    ...listed.map((each) =>
      classButton(each, keys.get(each.name), chances.get(each.name), each === onEnter),
    ),
  );
  if (!listed.length) $("#classes").append(hint(query ? "No class matches. You can add one." : "Add a class."));
  $("#classes").scrollTop = 0;
  // Enter must not accept a class that is out of sight. Under a finger, none may move.
  if (!isTouchScreen()) $(".likeliest")?.scrollIntoView({ block: "nearest" });
  drawTicks();
}

function classButton({ name, description }, key, chance, isOnEnter) {
  const button = element(
    "button",
    { value: name, onclick: (event) => choose(name, event) },
    key && element("kbd", {}, key),
    element("span", {}, element("bdi", {}, name), element("small", {}, description)),
    isOnEnter && element("small", { className: "enter" }, "Enter"),
    chance !== undefined && element("small", {}, percent(chance)),
  );
  if (key) button.dataset.key = key;
  button.classList.toggle("likeliest", isOnEnter);
  button.style.setProperty("--share", percent(chance ?? 0));
  return button;
}

function drawTicks() {
  for (const button of all("#classes button")) button.ariaPressed = ticked.has(button.value);
  $("#save").hidden = !job.state.tags;
  $("#save span").textContent = `Save ${ticked.size ? spell([...ticked]) : "with no tag"}`;
}

job.addEventListener("change", draw);
$("#label").addEventListener("show", focusSearch);
$("#search").oninput = drawClasses;
$("#save").onclick = () => answer([...ticked]);
$("#skip").onclick = skip;
for (const button of all(".undo")) button.onclick = undo;
for (const button of all("#steps button, #go-on"))
  button.onclick = () => showStep(button.value);
