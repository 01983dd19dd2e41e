// The job as the server last showed it, and the one step that may be under way.
import { $, all, complain, show } from "./common.js";
import { Refusal, insist } from "./server.js";

const BUSY_TEXTS = {
  row: "Loading…",
  review: "The model is labelling every row…",
};
const UNDOABLE = ["label", "skip", "add_classes", "rename_class", "remove_class", "undo"];
const TOO_EARLY = "A key or tap was not used, as it came before your last step was confirmed.";

// It sends the event "change" when `state` is new.
export const job = Object.assign(new EventTarget(), {
  state: { classes: [], row: null },
  isBusy: false,
});
let nWaitingUndos = 0;
let wasTooEarly = false;

function setStatus(text) {
  for (const status of all(".status")) {
    status.textContent = text;
    status.classList.toggle("waiting", job.isBusy);
  }
}

function offerUndo(lastAction) {
  for (const link of all(".last-step .undo")) {
    link.hidden = !UNDOABLE.includes(lastAction);
    link.textContent = lastAction === "undo" ? "Undo the step before" : "Undo";
  }
}

// Tells the person if a key or a tap cannot be used yet.
export function refuseIfBusy() {
  if (!job.isBusy) return false;
  wasTooEarly = true;
  complain(TOO_EARLY);
  return true;
}

// Takes a step, and then shows `view` with the server's own account of the step.
// Returns null, or else the error, which the person has been shown.
export async function send(action, body = {}, view = "label") {
  if (refuseIfBusy()) return new Error("Your last step is still being saved.");
  job.isBusy = true;
  complain();
  setStatus(BUSY_TEXTS[action] ?? "Saving…");
  wasTooEarly = false;
  try {
    job.state = await insist(action, body, (error) =>
      complain(`Not confirmed yet, so the page keeps trying. ${error.message}`),
    );
  } catch (error) {
    job.isBusy = false;
    reportFailure(action, error);
    return error;
  }
  job.isBusy = false;
  complain(wasTooEarly ? TOO_EARLY : "");
  if (job.state.error)
    complain(`Your answers are saved, but the model cannot learn from them. ${job.state.error}`);
  setStatus(job.state.status ?? "");
  offerUndo(action);
  // Undoing a change to the classes has no row to go back to.
  const staysInView = action === "undo" && job.state.row?.is_dealt !== false;
  show(staysInView ? $("main:not([hidden])").id : view);
  job.dispatchEvent(new CustomEvent("change", { detail: action }));
  if (nWaitingUndos) {
    nWaitingUndos -= 1;
    send("undo");
  }
  return null;
}

function reportFailure(action, error) {
  const parts = [error.message];
  if (action === "label" || action === "skip")
    parts.unshift(error instanceof Refusal ? "Not saved." : "Not confirmed.");
  if (nWaitingUndos) parts.push("Undo was not used.");
  nWaitingUndos = 0;
  setStatus("");
  complain(parts.join(" "));
}

// Undo does not depend on the row that is shown, so it can wait its turn.
export function undo() {
  if (!job.isBusy) return send("undo");
  nWaitingUndos += 1;
  setStatus("Saving, and then undoing…");
}
