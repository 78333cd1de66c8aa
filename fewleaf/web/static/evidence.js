// Why the open photo has its answer: each class's chance, the nearest examples and the heat map.
import { $, fillMeter, make, percent } from "./dom.js";
import { colour, kindOf, pictureOf } from "./items.js";
import { request, state } from "./server.js";

const [heat, heatSwitch, caption] = [$("#heat"), $("#heat-switch"), $("#heat-key span")];
let shown = {};
let mapping = Promise.resolve();

export async function showEvidence(item) {
  if (shown.digest === item.digest && shown.lesson === state.lesson) return;
  const asked = (shown = { digest: item.digest, lesson: state.lesson });
  render(item);
  const details = item.digest && (await request("GET", `/photos/${item.digest}`).catch(() => null));
  if (details && asked === shown) render(item, Object.assign(shown, details));
}

export const forgetEvidence = () => (shown = {});

function render(item, { chances = [], nearest = [], whole = true } = {}) {
  // A chance assumes that the photo shows one of the classes, and a taught photo is judged by itself.
  $("#chances").hidden = !chances.length || !["sure", "unsure"].includes(kindOf(item));
  $("#chances div").replaceChildren(...chances.flatMap(chanceRow));
  $("#nearest").hidden = !nearest.length;
  $("#nearest div").replaceChildren(...nearest.map(exampleFigure));
  $("#small-copy").hidden = whole;
  heatSwitch.disabled = !(whole && item.digest && state.trust);
  showHeat();
}

function chanceRow({ label, chance }) {
  const meter = make("span", { className: "meter" }, make("i"));
  return [make("span", {}, label), fillMeter(colour(meter, label), chance), make("span", {}, percent(chance))];
}

function exampleFigure(example) {
  const picture = make("img", { src: pictureOf(example, "thumbnail"), alt: example.name, title: example.name });
  return make("figure", {}, picture, make("figcaption", {}, example.label));
}

// A map takes a while, so it is asked for only when it is switched on, and never for a photo that has been left.
function showHeat() {
  const on = heatSwitch.checked && !heatSwitch.disabled;
  const asked = shown;
  $("#heat-key").classList.toggle("off", !on);
  caption.textContent = "Working it out…";
  heat.hidden = true;
  if (on && asked.chances?.length) mapping = mapping.then(() => asked === shown && loadHeat(asked));
}

async function loadHeat(asked) {
  heat.src = `${pictureOf(asked, "heat")}?${asked.lesson}`;
  const failure = await heat.decode().catch((error) => error);
  if (asked !== shown) return;
  heat.hidden = Boolean(failure) || !heatSwitch.checked;
  caption.textContent = failure ? "No map could be made" : `Evidence for ${asked.chances[0].label}`;
}

heatSwitch.onchange = showHeat;
