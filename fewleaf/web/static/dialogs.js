// Questions. Each gives null if it is cancelled.
import { $, make } from "./dom.js";
import { classes } from "./items.js";

// Gives the value of the button that was pressed.
export function ask(dialog) {
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onsubmit = (event) => resolve(event.submitter.value);
    dialog.onclose = () => dialog.open || resolve(null); // the event can come late, from the question before
  });
}

// Gives one of `choices`, each of which has a `title`, and perhaps a `detail` and a `className`.
export async function choose(title, text, choices) {
  const dialog = $("#question");
  $("h2", dialog).textContent = title;
  $("p", dialog).textContent = text;
  const buttons = choices.map(({ title, detail = "", className = "" }, value) =>
    make("button", { value, className }, make("b", {}, title), make("small", {}, detail)),
  );
  for (const button of buttons) button.dataset.once = "";
  $(".choices", dialog).replaceChildren(...buttons);
  return choices[await ask(dialog)] ?? null;
}

export async function askClass(title) {
  $("#name-class h2").textContent = title;
  $("#class-names").replaceChildren(...classes.map(({ name }) => new Option(name, name)));
  $("#typed-class").value = "";
  return (await ask($("#name-class"))) && $("#typed-class").value;
}

for (const button of document.querySelectorAll("[data-close]")) button.onclick = () => button.closest("dialog").close();
