// Which results the review grid shows, and in what order.
import { $, byName, fromTemplate, percent, sync } from "./dom.js";
import { UNSURE, classes, colour, kindOf, results } from "./items.js";

const KINDS = {
  unsure: `Under ${percent(UNSURE)} sure`,
  unknown: "Unknown",
  taught: "Taught",
  unreadable: "Unreadable",
};
const sureness = (item) => item.confidence ?? { unknown: 0, unlabelled: 0, taught: 2, unreadable: 3 }[kindOf(item)];
const ORDERS = {
  added: () => 0,
  doubt: (a, b) => sureness(a) - sureness(b),
  name: byName,
};

export const chosenFilter = () => $("#filters :checked")?.value;

function paintFilter(label, { key, text, digit, items, uncounted }) {
  $("input", label).value = key;
  Object.assign($("kbd", colour(label, text)), { textContent: digit, hidden: digit === undefined });
  $("span", label).textContent = label.title = text;
  $(".count", label).textContent = uncounted ? "" : items.length.toLocaleString("en");
}

// Shows each filter with its count, and gives the results that the chosen one lets through.
export function applyFilters(suggested) {
  const search = $("#search").value.trim().toLowerCase();
  const matches = (item) => item.name.toLowerCase().includes(search);
  const found = results.filter(matches);
  const where = (test) => found.filter(test);
  const filters = [
    { key: "all", text: "All", items: found },
    { key: "suggested", text: "Suggested to label", items: suggested.filter(matches), uncounted: true },
    ...classes.map(({ name, digit }) => ({
      key: `class-${name}`,
      text: name,
      digit,
      items: where((item) => item.label === name),
    })),
    ...Object.entries(KINDS).map(([key, text]) => ({ key, text, items: where((item) => kindOf(item) === key) })),
  ];
  sync($("#filters"), filters, () => fromTemplate("filter"), paintFilter);
  if (!chosenFilter()) $("#filters input").checked = true;
  return filters.find(({ key }) => key === chosenFilter()).items.toSorted(ORDERS[$("#sort").value]);
}
