// The review list. Answers change in place; photos move only when the user asks.
import { actions } from "./actions.js";
import { choose } from "./dialogs.js";
import { $, photos } from "./dom.js";
import { applyFilters, chosenFilter } from "./filters.js";
import { Grid } from "./grid.js";
import { itemAt, resultKey, results } from "./items.js";
import { complain } from "./notices.js";
import { selectNone } from "./selection.js";
import { onState, request, state } from "./server.js";

const grid = new Grid($("#results"));
let suggestions = []; // null while they are being chosen
let filter;

function render() {
  const suggested = (suggestions ?? []).map(({ number, reason }) => ({ ...itemAt(resultKey(number)), reason }));
  const wanted = applyFilters(suggested.filter((item) => item.key));
  if (filter !== chosenFilter()) grid.forgetPlaces(); // its class has gone
  filter = chosenFilter();
  const stale = grid.show(wanted, results);
  const [text, action = "", onclick] = hint(wanted, stale);
  $("#hint p").textContent = text;
  Object.assign($("#hint button"), { textContent: action, hidden: !action, onclick });
  $("#review-screen").classList.toggle("empty", !results.length);
  $("#result-count").textContent = results.length ? results.length.toLocaleString("en") : "";
  $("#what-happens").textContent = state.trust
    ? "Each gets an answer. Correct a wrong one, and the classifier learns from it."
    : "They need no labels. fewleaf suggests which to label first, and then answers for the rest.";
}

// The words above the grid, and what to offer beside them.
function hint(wanted, stale) {
  const suggest = () => $("#filters [value=suggested]").click();
  if (!suggestions) return ["Choosing the photos most worth labelling…"];
  if (filter === "suggested" && !wanted.length) return ["There is nothing to suggest.", "Look again", arrange];
  if (filter === "suggested") return ["Labels for these would teach it most.", "Suggest more", arrange];
  if (stale) return ["The list has changed. Photos stay put until you ask.", "Sort again", arrange];
  if (!wanted.length) return ["No photo matches."];
  if (!state.trust) return ["Answers begin once two classes have photos.", "Suggest photos to label", suggest];
  return [`${photos(wanted.length)}. Open one, or select several, to correct the answer.`];
}

function rearrange() {
  grid.forgetPlaces();
  selectNone(); // nothing out of sight may stay selected
  render();
}

async function arrange() {
  suggestions = chosenFilter() === "suggested" ? null : [];
  rearrange();
  if (suggestions) return;
  const found = await request("GET", "/suggestions").catch((error) => complain(error.message));
  suggestions = found?.suggestions ?? [];
  if (chosenFilter() === "suggested") rearrange();
}

$("#filters").onchange = arrange;
$("#sort").onchange = $("#search").oninput = rearrange;
$("#clear").onclick = async () => {
  const warning = "What you taught stays. You can undo this until fewleaf stops.";
  const [title, listed] = [`Clear all ${photos(results.length)} from the list?`, results];
  if (await choose(title, warning, [{ title: "Clear the list", className: "danger" }])) actions.remove(listed);
};
onState(render);
