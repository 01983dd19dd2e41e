// The classes' keys, and the search among them.
const N_KEYS = 9;
const N_LIKELIEST = 5;

export const needsSearch = (classes) => classes.length > N_KEYS;

// Returns each class's key, by its name.
export function classKeys(classes) {
  if (needsSearch(classes)) return new Map();
  const names = classes.map(({ name }) => name);
  // A class that is a digit has that key, and then no digit may stand for another class.
  if (names.some((name) => /^[-+]?[\d.]+$/.test(name)))
    return new Map(names.filter((name) => /^\d$/.test(name)).map((name) => [name, name]));
  // A class that has gone leaves a gap, for as long as there are keys to spare.
  const places = new Set(classes.map(({ place }) => place));
  const placesFit = places.size === classes.length && Math.max(...places) < N_KEYS;
  return new Map(classes.map(({ name, place }, i) => [name, String(1 + (placesFit ? place : i))]));
}

export const plain = (text) =>
  text.normalize("NFKD").replace(/\p{M}/gu, "").replace(/[_-]/g, " ").toLowerCase().trim();

function closeness(name, query) {
  if (!query) return 0;
  const text = plain(name);
  if (text === query) return 3;
  if (` ${text} `.includes(` ${query} `)) return 2;
  return Number(` ${text}`.includes(` ${query}`));
}

// The best matches come first, and among equal ones the likeliest.
export function searchClasses(classes, query, chances) {
  const chance = ({ name }) => chances.get(name) ?? 0;
  const letters = ({ name, description }) => plain(`${name} ${description}`).replaceAll(" ", "");
  return classes
    .filter((each) => query.split(" ").every((word) => letters(each).includes(word)))
    .sort((a, b) => closeness(b.name, query) - closeness(a.name, query) || chance(b) - chance(a));
}

// The likeliest classes must be in view, and the others are easiest to find by name.
export function browsingOrder(ranked, chances) {
  const n = chances.size ? N_LIKELIEST : 0;
  const byName = (a, b) => a.name.localeCompare(b.name, undefined, { numeric: true });
  return [...ranked.slice(0, n), ...ranked.slice(n).sort(byName)];
}
