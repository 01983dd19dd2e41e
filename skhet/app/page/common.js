export const $ = (selector) => document.querySelector(selector);
export const percent = (share) => `${Math.round(100 * share)}%`;
export const count = (n) => n.toLocaleString("en");
export const spell = (labels) => labels.join(", ") || "no tag";

// Strings become text nodes, so users' text is never parsed as markup.
export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child != null && child !== false));
  return node;
}

// Unlike local storage, a cookie outlasts a change of the server's port.
export const person = {
  get name() {
    return decodeURIComponent(document.cookie.match(/\bskhet-name=([^;]*)/)?.[1] ?? "");
  },
  set name(name) {
    document.cookie = `skhet-name=${encodeURIComponent(name)}; path=/; max-age=31536000; samesite=strict`;
  },
};

// Each tab gets rows of its own, and keeps its row over a reload.
sessionStorage.tab ??= Math.random().toString(36).slice(2);

export async function request(path, body, seconds = 20) {
  const response = await fetch(`api/${path}`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ name: person.name, tab: sessionStorage.tab, ...body }),
    signal: AbortSignal.timeout(1000 * seconds),
  }).catch(() => {
    throw new Error(
      "The server does not respond. Try again, or open its new link if it was restarted.",
    );
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export const call = async (path, body) => (await request(path, body)).json();

export function complain(message) {
  $("#problem").textContent = message;
  $("#problem").hidden = !message;
}

export function rowButton(row, detail, onclick) {
  const text = element("span", {}, element("bdi", {}, row.excerpt), element("small", {}, detail));
  return element("button", { onclick }, text, element("small", {}, `Row ${row.number}`));
}
