// The keyboard. A key clicks the control that has it as `data-key`.
import { $, all, complain } from "./common.js";

const LINE_PIXELS = 48;
const ARROWS = { ArrowDown: 1, ArrowUp: -1 };
const PAGES = { PageDown: 1, PageUp: -1, " ": 1 };
let followsEscape = false;

const isVisible = (node) => Boolean(node?.offsetParent);

// On an AZERTY or Arabic keyboard, the place of a key says which digit or letter it is.
function latinKey({ key, code }) {
  if (/^[a-z0-9/]$/i.test(key)) return key.toLowerCase();
  return code.match(/^(?:Digit|Key)(.)$/)?.[1].toLowerCase();
}

// Returns whether the key is for scrolling the row. Space never answers it.
function scrollRow({ key, target, shiftKey }) {
  const cells = $("#cells");
  if (!isVisible(cells)) return false;
  const isSearching = target.matches("#search") && target.value;
  const isOnClass = target.matches("#classes button");
  const isLong = cells.scrollHeight > cells.clientHeight + 1;
  if (key in ARROWS && isLong && !isSearching && !isOnClass) {
    cells.scrollBy(0, ARROWS[key] * LINE_PIXELS);
    return true;
  }
  const answersRow = isOnClass && $("#save").hidden;
  const needsSpace = isSearching || (target.matches("button") && !answersRow);
  if (!(key in PAGES) || (key === " " && needsSpace)) return false;
  const direction = shiftKey ? -PAGES[key] : PAGES[key];
  cells.scrollBy(0, direction * (cells.clientHeight - LINE_PIXELS));
  return true;
}

// Returns whether the key is for moving through a list.
function moveFocus({ key, target }) {
  const choices = all("#classes button, .rows button").filter(isVisible);
  if (!(key in ARROWS) || !choices.length) return false;
  choices[Math.max(choices.indexOf(target) + ARROWS[key], 0)]?.focus();
  return true;
}

function controlForEnter(target) {
  if (target.matches("button")) return target;
  if (target.matches("#filter")) return $("#entries button");
  if (!isVisible($("#classes"))) return null;
  const control = $(".likeliest") ?? ($("#search").value ? null : $("#save"));
  if (!isVisible(control)) complain("Enter has no class to accept here, so choose one.");
  return control;
}

function controlForKey(event, isCommand) {
  if (event.target.matches("input")) return null;
  // Among many classes, a letter is the start of a search unless Escape came first.
  if (isVisible($("#search")) && !isCommand && event.key.length === 1 && event.key !== "/") {
    if (event.key !== " ") $("#search").focus();
    return null;
  }
  const key = latinKey(event);
  const control = all("[data-key]").find((each) => each.dataset.key === key && isVisible(each));
  if (!control && /^\d$/.test(key) && isVisible($("#classes")))
    complain(`No class has the key ${key}.`);
  return control;
}

addEventListener("keydown", (event) => {
  const { key, target } = event;
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  if (hasModifier || event.isComposing || $("dialog[open]") || target.matches("select")) return;
  const isCommand = followsEscape;
  if (key !== "Shift") followsEscape = key === "Escape";
  if (key === "Escape") return target.blur();
  if (scrollRow(event) || moveFocus(event)) return event.preventDefault();
  const control = key === "Enter" ? controlForEnter(target) : controlForKey(event, isCommand);
  if (!isVisible(control)) return;
  event.preventDefault();
  // A held key would answer rows unseen.
  if (event.repeat) return;
  if (control.matches("input")) control.focus();
  else control.click();
});

// A clicked button would otherwise keep the focus, and take the next Enter.
addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
