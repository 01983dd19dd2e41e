// The dialogs: a person's name, new classes, and renaming a class.
import { $, all, complain, counted, element } from "./common.js";
import { job, refuseIfBusy, send } from "./job.js";
import { person } from "./server.js";

// Sends a dialog's step. The dialog stays open, with the reason, if that fails.
async function submit(dialog, action, body, view) {
  const error = await send(action, body, view);
  if (error) {
    dialog.querySelector(".error").textContent = error.message;
    return complain();
  }
  dialog.close();
  if (!$("#search").matches(":focus")) document.activeElement.blur();
  $("main:not([hidden])").dispatchEvent(new Event("show"));
}

function open(dialog) {
  dialog.querySelector(".error").textContent = "";
  dialog.showModal();
}

export const askName = () => $("#ask-name").showModal();

$("#ask-name form").onsubmit = (event) => {
  event.preventDefault();
  person.name = event.target.person.value.trim();
  $("#ask-name").close();
  document.activeElement.blur();
  send("row");
};
$("#ask-name").onclose = () => person.name || askName();
$("#person").onclick = askName;

function addDraft(value = "") {
  const name = { placeholder: "Name", ariaLabel: "Name of the class", maxLength: 200 };
  const description = {
    placeholder: "Description",
    ariaLabel: "Description of the class",
    maxLength: 1000,
  };
  const inputs = [element("input", { ...name, value }), element("input", description)];
  $("#drafts").append(element("div", {}, ...inputs));
}

function askClasses() {
  if ($("#ask-classes").open || refuseIfBusy()) return;
  const { classes, tags } = job.state;
  const noun = tags ? "tag" : "class";
  $("#ask-classes h2").textContent = classes.length
    ? `A new ${noun}`
    : `Which ${tags ? "tags" : "classes"} are there?`;
  $("#enter-hint").hidden = classes.length > 0;
  $("#drafts").replaceChildren();
  addDraft($("#search").value);
  if (!classes.length) addDraft();
  open($("#ask-classes"));
}

$("#new").onclick = askClasses;
job.addEventListener("change", () => job.state.classes.length || askClasses());
$("#drafts").oninput = () => $("#drafts > :last-child input").value && addDraft();

// While the first classes are listed, Enter saves only from an empty line.
$("#drafts").onkeydown = (event) => {
  const draft = event.target.parentElement;
  const isListing = !job.state.classes.length && draft.firstChild.value.trim();
  if (event.key !== "Enter" || event.isComposing || !isListing) return;
  event.preventDefault();
  draft.nextSibling.firstChild.focus();
};

$("#ask-classes form").onsubmit = (event) => {
  event.preventDefault();
  const classes = all("#drafts > div")
    .map(({ children }) => ({ name: children[0].value.trim(), description: children[1].value }))
    .filter(({ name }) => name);
  submit($("#ask-classes"), "add_classes", { classes, row: job.state.row?.position });
};

export function askNewName({ name, n }, classes) {
  const dialog = $("#ask-new-name");
  const input = dialog.querySelector("input");
  const others = classes.map((each) => each.name).filter((other) => other !== name);
  dialog.querySelector("h2").textContent = `Rename or merge ${name}`;
  dialog.querySelector(".hint").textContent =
    `This changes ${counted(n, "label")}, for everyone. ` +
    "To merge it into another class, give that class's name. Undo takes it back.";
  $("#other-classes").replaceChildren(...others.map((value) => element("option", { value })));
  input.value = "";
  input.oninput = () => {
    const typed = input.value.trim().toLowerCase();
    const heir = others.find((other) => other.toLowerCase() === typed);
    dialog.querySelector(".primary").textContent = heir ? `Merge into ${heir}` : "Rename";
  };
  input.oninput();
  dialog.querySelector("form").onsubmit = (event) => {
    event.preventDefault();
    submit(dialog, "rename_class", { label: name, new: input.value }, "progress");
  };
  open(dialog);
}

for (const button of all("dialog .cancel")) button.onclick = () => button.closest("dialog").close();
