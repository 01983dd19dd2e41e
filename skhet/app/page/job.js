// The job as the server last showed it, and the one step that may be under way.
import { all, complain, show } from "./common.js";
import { Refusal, insist } from "./server.js";

const BUSY_TEXTS = {
  row: "Loading…",
  review: "The model is labelling every row…",
};

// It sends the event "change" when `state` is new.
export const job = Object.assign(new EventTarget(), {
  state: { classes: [], row: null },
  isBusy: false,
});
let nWaitingUndos = 0;

function setStatus(text) {
  for (const status of all(".status")) {
    status.textContent = text;
    status.classList.toggle("waiting", job.isBusy);
  }
}

// Tells the person if a key or a tap cannot be used yet.
export function refuseIfBusy() {
  if (job.isBusy) complain("That was not used, as the server has not confirmed your last step yet.");
  return job.isBusy;
}

// Takes a step, and then shows `view` with the server's own account of the step.
// Returns null, or else the error, which the person has been shown.
export async function send(action, body = {}, view = "label") {
  if (refuseIfBusy()) return new Error("Your last step is still being saved.");
  job.isBusy = true;
  complain();
  setStatus(BUSY_TEXTS[action] ?? "Saving…");
  let wasSilent = false;
  try {
    job.state = await insist(action, body, (error) => {
      wasSilent = true;
      complain(`Not confirmed yet, so the page keeps trying. ${error.message}`);
    });
  } catch (error) {
    job.isBusy = false;
    reportFailure(action, error);
    return error;
  }
  job.isBusy = false;
  if (wasSilent) complain();
  if (job.state.error)
    complain(`Your answers are saved, but the model cannot learn from them. ${job.state.error}`);
  setStatus(job.state.status ?? "");
  show(view);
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
