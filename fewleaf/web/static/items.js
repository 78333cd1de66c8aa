// The state's photos and classes, as the grids and the viewer need them. A result has a `number`; an example has none.
import { percent } from "./dom.js";
import { onState, state } from "./server.js";

export const UNSURE = 0.7;
const HUES = [255, 330, 185, 45, 290, 130, 15, 220, 85];

export let results = [];
export let classes = [];
let byKey = new Map();
let byName = new Map();

export const itemAt = (key) => byKey.get(key);
export const exampleKey = (digest) => `example-${digest}`;
export const resultKey = (number) => `result-${number}`;
export const pictureOf = ({ digest }, kind) => `/photos/${digest}/${kind}`;

onState(() => {
  const suspects = new Map(state.trust?.suspects.map((each) => [each.digest, String(each.looks_like)]));
  const item = (photo, key) => ({ ...photo, key, looksLike: suspects.get(photo.digest) });
  results = state.results.map((result) => item(result, resultKey(result.number)));
  classes = state.classes.map(({ name, photos }, at) => ({
    key: name,
    name,
    digit: at < 9 ? at + 1 : "",
    hue: HUES[at % HUES.length],
    examples: photos.map((photo) => item({ ...photo, label: name, taught: true }, exampleKey(photo.digest))),
  }));
  byKey = new Map([...results, ...classes.flatMap((each) => each.examples)].map((each) => [each.key, each]));
  byName = new Map(classes.map((each) => [each.name, each]));
});

export function kindOf({ error, taught, label, confidence }) {
  if (error) return "unreadable";
  if (taught) return "taught";
  if (label === undefined) return "unlabelled";
  if (confidence === undefined) return "unknown";
  return confidence < UNSURE ? "unsure" : "sure";
}

export const answerOf = (item) => item.label ?? (item.error ? "unreadable" : "no label");
export const remarkOn = (item) => (item.taught ? "taught" : item.confidence ? percent(item.confidence) : "");

export function colour(element, name) {
  element.style.setProperty("--hue", byName.get(name)?.hue ?? "");
  return element;
}
