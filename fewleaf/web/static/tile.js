// One photo in a grid.
import { $, fillMeter } from "./dom.js";
import { answerOf, colour, kindOf, pictureOf, remarkOn } from "./items.js";
import { selected } from "./selection.js";

const painted = new WeakMap();

export function paintTile(tile, item) {
  $("input", tile).checked = selected.has(item.key);
  const look = JSON.stringify(item);
  colour(tile, item.label);
  if (painted.get(tile) === look) return;
  painted.set(tile, look);

  const doubt = item.looksLike ? `looks like ${item.looksLike}` : "";
  const words = [item.name, answerOf(item), remarkOn(item), item.error, item.reason, doubt].filter(Boolean).join(", ");
  tile.dataset.kind = kindOf(item);
  tile.classList.toggle("suspect", Boolean(doubt));
  Object.assign($(".open", tile), { ariaLabel: words, title: words });
  $("input", tile).ariaLabel = `Select ${item.name}`;
  const source = item.digest ? pictureOf(item, "thumbnail") : "data:,";
  if ($("img", tile).getAttribute("src") !== source) $("img", tile).src = source;
  fillMeter($(".meter", tile), item.taught ? 1 : (item.confidence ?? 0));
  $(".answer b", tile).textContent = answerOf(item);
  $(".answer span", tile).textContent = remarkOn(item);
  $("small", tile).textContent = item.reason ?? item.name.split("/").pop();
}
