// One photo, whole, with its answer and the means to change that.
import { actionOfKey, actions, onActionButton, showLabels } from "./actions.js";
import { $ } from "./dom.js";
import { forgetEvidence, showEvidence } from "./evidence.js";
import { answerOf, itemAt, kindOf, pictureOf, remarkOn } from "./items.js";
import { showNoticesIn } from "./notices.js";
import { onState } from "./server.js";
import { Zoom } from "./zoom.js";

const EXPLANATIONS = {
  taught: "You gave it this label.",
  sure: "The classifier's answer.",
  unsure: "It is unsure, so your label would help.",
  unknown: "It is unlike every example: another plant, or another kind of photo.",
  unlabelled: "Answers begin once two classes have photos.",
};
const BUTTONS = {
  arrowleft: "#previous",
  arrowright: "#next",
  "+": "#zoom-in",
  "=": "#zoom-in",
  "-": "#zoom-out",
  h: "#heat-switch",
};
const PANS = { ArrowLeft: [80, 0], ArrowRight: [-80, 0], ArrowUp: [0, 80], ArrowDown: [0, -80] };

const dialog = $("#viewer");
const zoom = new Zoom($("#stage"), $("#picture"));
let items, at, onClose;

// `then` is told the key of the last photo that was seen.
export function view(list, start, then = () => {}) {
  [items, onClose] = [list, then];
  dialog.showModal();
  showNoticesIn(dialog);
  go(start);
}

const current = () => itemAt(items[at].key);

// Passes over photos that have been removed. Gives whether there was one to go to.
function go(to, step = 1) {
  while (items[to] && !itemAt(items[to].key)) to += step;
  if (!items[to]) return false;
  at = to;
  zoom.by(0);
  render();
  return true;
}

function render() {
  const item = current();
  const source = item.digest ? pictureOf(item, "picture") : "data:,";
  if ($("#picture").getAttribute("src") !== source) {
    $("#picture").removeAttribute("src"); // or the last photo would stay in view while a key labels this one
    $("#picture").src = source;
  }
  dialog.dataset.kind = kindOf(item);
  $("#viewer-name").textContent = item.name;
  $("#position").textContent = `${at + 1} of ${items.length}`;
  $("#previous").ariaDisabled = at === 0;
  $("#next").ariaDisabled = at === items.length - 1;
  $("#verdict span").textContent = $("#verdict h3").title = answerOf(item);
  $("#verdict span + span").textContent = remarkOn(item);
  $("#verdict p").textContent = explain(item, items[at].reason);
  $("#labelling h4").textContent = item.taught ? "Move it to" : "Teach it as";
  showLabels($(".labels", dialog), item.label);
  $("[data-act=forget]", dialog).hidden = !(item.taught && item.number);
  $("[data-act=remove]", dialog).textContent = item.number ? "Remove from the list" : "Remove from the class";
  showEvidence(item);
}

function explain(item, reason) {
  if (item.looksLike) return `You gave it this label, but it looks more like ${item.looksLike}.`;
  return item.error || (reason && !item.taught ? `Suggested: ${reason}.` : EXPLANATIONS[kindOf(item)]);
}

async function act(action, argument) {
  if (!(await actions[action]([current()], argument)) || action === "forget") return;
  if (!go(at + 1) && action === "remove") dialog.close();
}

// A click removes one photo and closes it, so that a second click can't remove the next.
onActionButton(dialog, (action, argument) => {
  if (action === "remove") actions.remove([current()]) && dialog.close();
  else act(action, argument);
});

function onKey(event) {
  const [pan, button, action] = [PANS[event.key], BUTTONS[event.key.toLowerCase()], actionOfKey(event)];
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (pan && event.shiftKey) zoom.move(...pan);
  else if (button) $(button).click();
  else if (action) act(...action);
  else return;
  event.preventDefault();
}

// On the document, since the focus falls out of the dialog when the button that had it is hidden.
document.addEventListener("keydown", (event) => dialog.open && !$(".sheet[open]") && onKey(event));
dialog.onclose = () => {
  if (dialog.open) return;
  showNoticesIn($("footer"));
  forgetEvidence();
  onClose(items[at].key);
};
addEventListener("hashchange", () => dialog.close());
onState(() => dialog.open && (current() ? render() : dialog.close()));
$("#previous").onclick = () => go(at - 1, -1);
$("#next").onclick = () => go(at + 1);
$("#close").onclick = () => dialog.close();
$("#zoom-in").onclick = () => zoom.by(1.6);
$("#zoom-out").onclick = () => zoom.by(1 / 1.6);
