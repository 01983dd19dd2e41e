// Requests to the server, and who makes them.
const FIRST_WAIT_SECONDS = 5;
const LONGEST_WAIT_SECONDS = 3600;
const RETRY_MS = 1000;
// A proxy sends these in place of a reply that it did not get.
const GATEWAY_ERRORS = [502, 503, 504];

// The server may or may not have got the request.
export class NoReply extends Error {
  message = "The server does not respond. If it was restarted, open its new link.";
}

// The server has read the request, and has changed nothing.
export class Refusal extends Error {}

// Unlike local storage, a cookie outlasts a change of the server's port.
export const person = {
  get name() {
    return decodeURIComponent(document.cookie.match(/\bskhet-name=([^;]*)/)?.[1] ?? "");
  },
  set name(name) {
    const lifetime = "path=/; max-age=31536000; samesite=strict";
    document.cookie = `skhet-name=${encodeURIComponent(name)}; ${lifetime}`;
  },
};

const randomId = () => crypto.getRandomValues(new Uint32Array(3)).join("-");

// Each tab gets rows of its own. Its id is stored only during a reload, as a duplicated
// tab would copy it.
const tab = sessionStorage.tab ?? randomId();
addEventListener("pageshow", () => delete sessionStorage.tab);
addEventListener("pagehide", () => (sessionStorage.tab = tab));

export async function request(path, body, seconds = LONGEST_WAIT_SECONDS) {
  let response, content;
  try {
    response = await fetch(`api/${path}`, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ name: person.name, tab, ...body }),
      signal: AbortSignal.timeout(1000 * seconds),
    });
    content = await response.blob();
  } catch {
    throw new NoReply();
  }
  if (GATEWAY_ERRORS.includes(response.status)) throw new NoReply();
  if (response.status === 400) throw new Refusal(await content.text());
  if (!response.ok) throw new Error(await content.text());
  return { headers: response.headers, content };
}

export async function call(path, body, seconds = 20) {
  const { content } = await request(path, body, seconds);
  return JSON.parse(await content.text());
}

// Sends until there is a reply. By the id, the server takes the step only once.
export async function insist(path, body, onSilence) {
  const step_id = randomId();
  let seconds = path === "review" ? LONGEST_WAIT_SECONDS : FIRST_WAIT_SECONDS;
  while (true) {
    try {
      return await call(path, { ...body, step_id }, seconds);
    } catch (error) {
      if (!(error instanceof NoReply)) throw error;
      onSilence(error);
    }
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    seconds += FIRST_WAIT_SECONDS;
  }
}
