// The selected photos, and the bar that acts on them.
import { actions, onActionButton, showLabels } from "./actions.js";
import { $ } from "./dom.js";
import { itemAt } from "./items.js";
import { onState } from "./server.js";

const bar = $("#selection");
export const selected = new Set();
let all = () => [];

// `everything` gives the keys that "Select all" then means.
export function select(keys, on, everything = all) {
  for (const key of keys) on ? selected.add(key) : selected.delete(key);
  all = everything;
  render();
}

export const selectNone = () => select([...selected], false);

export async function actOnSelection(action, argument) {
  if (await actions[action]([...selected].map(itemAt), argument)) selectNone();
}

function render() {
  for (const key of selected) if (!itemAt(key)) selected.delete(key);
  for (const box of document.querySelectorAll(".tile input")) box.checked = selected.has(box.parentElement.dataset.key);
  bar.hidden = !selected.size;
  document.body.classList.toggle("selecting", selected.size > 0);
  $("b", bar).textContent = `${selected.size.toLocaleString("en")} selected`;
  $("[data-act=accept]", bar).hidden = ![...selected].some((key) => itemAt(key).confidence);
  showLabels($(".labels", bar));
}

onState(render);
onActionButton(bar, actOnSelection);
$("#select-all").onclick = () => select(all(), true);
$("#select-none").onclick = selectNone;
