// Helpers for building the page and wording it.
export const $ = (selector) => document.querySelector(selector);
export const all = (selector) => [...document.querySelectorAll(selector)];
export const percent = (share) => `${Math.round(100 * share)}%`;
export const count = (n) => n.toLocaleString("en");
export const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const spell = (labels) => labels.join(", ") || "no tag";
export const sayEntry = ({ name, kind, labels }) =>
  `${name}: ${kind === "skip" ? "skipped" : spell(labels)}`;

// Strings become text nodes, so users' text is never parsed as markup.
export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child != null && child !== false));
  return node;
}

export const hint = (text) => element("p", { className: "hint" }, text);

// Shows an alert, or hides it if there is no message.
export function complain(message = "") {
  $("#problem").textContent = message;
  $("#problem").hidden = !message;
}

// Views load their content when they get the event "show".
export function show(view) {
  for (const main of all("main")) main.hidden = main.id !== view;
  for (const tab of all("nav button")) tab.ariaCurrent = tab.dataset.view === view;
  $(`#${view}`).dispatchEvent(new Event("show"));
}

// Opens the view of the steps, which scrolls to this one once it has drawn them.
export function showStep(step) {
  $("#progress").dataset.wanted = step;
  show("progress");
}

export function rowButton(row, detail, onclick) {
  const [picture] = row.pictures;
  return element(
    "button",
    { onclick },
    picture && element("img", { loading: "lazy", src: `${picture.address}?small`, alt: "" }),
    element("span", {}, element("bdi", {}, row.excerpt), element("small", {}, detail)),
    element("small", {}, `Row ${row.number}`),
  );
}
