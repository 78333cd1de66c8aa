// What can be done to photos, whether from a key, the viewer or a selection. Each gives whether it went ahead.
import { change } from "./changes.js";
import { askClass } from "./dialogs.js";
import { $, make, photos, sync } from "./dom.js";
import { classes, colour } from "./items.js";

const column = (items, field) => items.map((item) => item[field]);

function send(items, ...request) {
  if (items.length) change(...request);
  return items.length > 0;
}

function teach(items, labelOf) {
  const readable = items.filter((item) => item.digest);
  return send(readable, "POST", "/lessons", { digest: column(readable, "digest"), label: readable.map(labelOf) });
}

export const actions = {
  label: (items, name) => teach(items, () => name),
  accept: (items) =>
    teach(
      items.filter((item) => item.confidence),
      (item) => item.label,
    ),
  forget: (items) => send(items, "DELETE", "/lessons", { digest: column(items, "digest") }),

  remove(items) {
    if (!items[0]?.number) return actions.forget(items);
    return send(items, "DELETE", "/results", { number: column(items, "number") });
  },

  async ask(items) {
    const name = await askClass(`Label ${items.length === 1 ? items[0].name : photos(items.length)}`);
    return Boolean(name) && actions.label(items, name);
  },
};

// A button for each class. `current` is the one to mark.
export function showLabels(parent, current) {
  const create = ({ name }) => {
    const swatch = make("kbd", { className: "swatch", ariaHidden: true });
    const button = make("button", { value: name, title: name }, swatch, make("span", {}, name));
    Object.assign(button.dataset, { act: "label", once: "" });
    return button;
  };
  sync(parent, classes, create, (button, { name, digit }) => {
    $("kbd", colour(button, name)).textContent = digit;
    button.ariaCurrent = name === current;
  });
}

// Calls `act(action, argument)` for the buttons that name an action.
export function onActionButton(parent, act) {
  parent.addEventListener("click", ({ target }) => {
    const button = target.closest("[data-act]");
    if (button) act(button.dataset.act, button.value);
  });
}

// [action, argument] for a key, or nothing. A key that is held down acts once.
export function actionOfKey({ key, code, repeat, ctrlKey, metaKey, altKey }) {
  if (repeat || ctrlKey || metaKey || altKey) return;
  const digit = /^[1-9]$/.test(key) ? key : /^Digit([1-9])$/.exec(code)?.[1]; // AZERTY types & for 1
  if (digit) return classes[digit - 1] && ["label", classes[digit - 1].name];
  return { y: ["accept"], l: ["ask"], delete: ["remove"], backspace: ["remove"] }[key.toLowerCase()];
}
