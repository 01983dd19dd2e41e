// Shows how far the encoding is, and the command's warnings. It never redraws the row.
import { $, element } from "./common.js";

const PAUSE_MS = 1000;
const dismissed = JSON.parse(sessionStorage.dismissed ?? "[]");
const listed = new Set(dismissed);

function drawEncoding({ text, is_busy, share }) {
  const bar = $("#encoding progress");
  $("#encoding").hidden = !text;
  if ($("#encoding span").textContent !== text) $("#encoding span").textContent = text;
  // A screen reader announces the outcome, and not each step.
  $("#encoding").ariaBusy = is_busy;
  bar.hidden = !is_busy;
  if (share === null) bar.removeAttribute("value");
  else bar.value = share;
}

function addWarning(text) {
  const onclick = () => {
    dismissed.push(text);
    sessionStorage.dismissed = JSON.stringify(dismissed);
    line.remove();
  };
  const line = element("p", {}, element("span", {}, text), element("button", { onclick }, "Dismiss"));
  listed.add(text);
  $("#warnings").append(line);
}

async function poll() {
  try {
    const response = await fetch("api/notice", { signal: AbortSignal.timeout(20_000) });
    const notice = await response.json();
    drawEncoding(notice);
    notice.warnings.filter((text) => !listed.has(text)).forEach(addWarning);
  } catch {
    $("#encoding").hidden = true;
  }
  setTimeout(poll, PAUSE_MS);
}

poll();
