// Shows how far the encoding is. It never redraws the row, as the classes' keys would
// change under someone's fingers.
import { $ } from "./common.js";

const PAUSE_MS = 1000;

async function poll() {
  try {
    const response = await fetch("api/notice", { signal: AbortSignal.timeout(20_000) });
    const { text, is_busy, share } = await response.json();
    const bar = $("#encoding progress");
    $("#encoding").hidden = !text;
    $("#encoding span").textContent = text;
    // A screen reader announces the outcome, and not each step.
    $("#encoding").ariaBusy = is_busy;
    bar.hidden = !is_busy;
    if (share === null) bar.removeAttribute("value");
    else bar.value = share;
    if (!is_busy) return;
  } catch {
    $("#encoding").hidden = true;
  }
  setTimeout(poll, PAUSE_MS);
}

poll();
