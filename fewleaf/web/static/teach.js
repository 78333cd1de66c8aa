// The classes, each with its examples.
import { change } from "./changes.js";
import { ask, choose } from "./dialogs.js";
import { $, byName, fromTemplate, percent, photos, sync } from "./dom.js";
import { Grid } from "./grid.js";
import { classes, colour } from "./items.js";
import { toast } from "./notices.js";
import { onState, state } from "./server.js";

const WEAK = 0.6;
const IN_A_ROW = 6;
const grids = new WeakMap();

function createCard({ name }) {
  const card = fromTemplate("class");
  grids.set(card, new Grid($(".grid", card)));
  $("h3", card).textContent = card.ariaLabel = $(".grid", card).ariaLabel = name;
  $(".add", card).ariaLabel = `Add photos of ${name}`;
  Object.assign($(".edit", card), { ariaLabel: `Edit ${name}`, onclick: () => edit(name) });
  $(".expand", card).onclick = ({ target }) => {
    target.ariaExpanded = card.classList.toggle("expanded");
    target.textContent = card.matches(".expanded") ? "Show fewer" : "Show all";
  };
  return card;
}

function updateCard(card, { name, digit, examples }) {
  const accuracy = state.trust?.classes.find((row) => String(row.class) === name)?.leave_one_out_accuracy ?? null;
  const weak = accuracy !== null && accuracy < WEAK;
  // Where the examples can't tell the accuracy, a high score shows only that they are alike.
  const telling = weak || (accuracy !== null && state.trust.expected_accuracy !== null);
  const score = telling ? ` · ${percent(accuracy)} right when left out` : "";
  $(".swatch", colour(card, name)).textContent = digit;
  $("header p", card).textContent = examples.length ? photos(examples.length) + score : "Give it about five photos";
  $("header p", card).classList.toggle("weak", weak);
  $(".expand", card).hidden = examples.length <= IN_A_ROW && !card.matches(".expanded");
  grids.get(card).show(examples.toSorted(byName));
}

async function edit(name) {
  const others = classes.filter((each) => each.name !== name);
  const count = classes.find((each) => each.name === name).examples.length;
  $("#edit-class h2").textContent = `Edit ${name}`;
  $("#new-name").value = name;
  $("#new-name").select();
  $("#merge-into").replaceChildren(...others.map((each) => new Option(each.name, each.name)));
  $("#merging").hidden = !others.length;
  const action = await ask($("#edit-class"));
  if (action === "rename") change("PATCH", "/classes", { name, to: $("#new-name").value });
  if (action === "merge") change("PATCH", "/classes", { name, to: $("#merge-into").value });
  if (action !== "delete") return;
  const warning = `Its ${photos(count)} will no longer be taught. You can undo this until fewleaf stops.`;
  const sure = () => choose(`Delete ${name}?`, warning, [{ title: "Delete", className: "danger" }]);
  if (!count || (await sure())) change("DELETE", "/classes", { name });
}

$("#new-class").onsubmit = async (event) => {
  event.preventDefault();
  const name = $("#class-name").value;
  event.target.reset();
  const done = await change("POST", "/classes", { name });
  if (done && !done.change) toast(`There is already a class ${name}`);
};

onState(() => {
  sync($("#classes"), classes, createCard, updateCard);
  $("#taught-count").textContent = classes.reduce((total, each) => total + each.examples.length, 0) || "";
});
