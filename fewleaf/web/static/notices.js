// What the page has to say. Notices float, so that nothing moves to make room for them.
import { $, make } from "./dom.js";

const TOAST_MS = 8000;
let timer;

export function complain(message) {
  $("#problems ul").append(make("li", { textContent: message }));
  $("#problems").hidden = false;
}

// Stays until it is called with nothing.
export function trouble(message = "") {
  if ($("#trouble").textContent !== message) $("#trouble").textContent = message;
  $("#trouble").hidden = !message;
}

export function toast(message, action = "", onclick = null) {
  $("#toast p").textContent = message;
  Object.assign($("#toast button"), { textContent: action, hidden: !action, onclick });
  $("#toast").hidden = false;
  clearTimeout(timer);
  timer = setTimeout(() => ($("#toast").hidden = true), TOAST_MS);
}

// All that lies outside a modal dialog is inert, so the notices go in with the user.
export const showNoticesIn = (parent) => parent.prepend($("#notices"));

$("#problems button").onclick = () => {
  $("#problems ul").replaceChildren();
  $("#problems").hidden = true;
};
