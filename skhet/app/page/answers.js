// The list of everyone's answers and skips.
import { $, complain, count, element, rowButton, sayEntry, show } from "./common.js";
import { openRow } from "./label.js";
import { call } from "./server.js";

// The prefix keeps a class of any name apart from the other choices.
const CLASS = "class:";
const SKIPS = "skips";
let nRequests = 0;

const option = (value, text) => element("option", { value }, text);

// Opens the list with one filter set.
export function listAnswers({ label, person, onlySkips }) {
  let kind = label === undefined ? "" : CLASS + label;
  if (onlySkips) kind = SKIPS;
  $("#filter").value = "";
  $("#filter-class").replaceChildren(option(kind));
  $("#filter-person").replaceChildren(option(person ?? ""));
  show("answers");
}

function filters() {
  const kind = $("#filter-class").value;
  return {
    query: $("#filter").value,
    label: kind.startsWith(CLASS) ? kind.slice(CLASS.length) : null,
    only_skips: kind === SKIPS,
    person: $("#filter-person").value || null,
  };
}

// A choice that no entry has any more stays, as the list is still filtered by it.
function offer(select, options) {
  const chosen = select.value;
  if (!options.some(({ value }) => value === chosen))
    options.push(option(chosen, chosen.replace(CLASS, "")));
  select.replaceChildren(...options);
  select.value = chosen;
}

async function load(start = 0) {
  const number = ++nRequests;
  let found;
  try {
    found = await call("answers", { ...filters(), start });
  } catch (error) {
    return complain(error.message);
  }
  if (number !== nRequests) return;
  offer($("#filter-class"), [
    option("", "All classes"),
    option(SKIPS, "Skipped rows"),
    ...found.classes.map(({ name }) => option(CLASS + name, name)),
  ]);
  offer($("#filter-person"), [
    option("", "Everyone"),
    ...found.people.map((name) => option(name, name)),
  ]);
  const buttons = found.entries.map((entry) =>
    rowButton(entry, sayEntry(entry), () => openRow(entry, "answers")),
  );
  if (!start) $("#entries").replaceChildren();
  $("#entries").append(...buttons);
  const nShown = start + buttons.length;
  $("#n-found").textContent = found.n_found
    ? `${count(nShown)} of ${count(found.n_found)} shown, the latest first. Choose one to change it.`
    : "No answer or skip was found.";
  $("#more").hidden = nShown >= found.n_found;
  $("#more").onclick = () => load(nShown);
  if (!document.activeElement.closest("#filters")) buttons[0]?.focus();
}

$("#answers").addEventListener("show", () => load());
$("#filters").oninput = () => load();
