// Draws the page. Names only ever go in as text.

import { UNFINISHED } from "./csv.js";

export const $ = (selector, within = document) => within.querySelector(selector);
export const photos = (count) => `${count} photo${count === 1 ? "" : "s"}`;
const element = (tag, textContent, className = "") => Object.assign(document.createElement(tag), { textContent, className });
const sentence = (cause) => `${cause[0].toUpperCase()}${cause.slice(1)}.`;
const dates = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
const shortTime = (time) => dates.format(new Date(time.replace(" ", "T"))).replaceAll(" ", "\u00a0");
const items = new Map();
const problems = new Map();

// One message for each topic. With no text, it goes.
export function warn(topic, text) {
  if (problems.get(topic) === text) return;
  text ? problems.set(topic, text) : problems.delete(topic);
  $("#problems").replaceChildren(...Array.from(problems.values(), (each) => element("p", each, "problem")));
}

export function showStatus(text, fraction) {
  $("#status").textContent = text;
  Object.assign($("#download"), { hidden: fraction === undefined, value: fraction ?? 0 });
}

export function showSite({ classes, exported }) {
  $("#classes").replaceChildren("It knows:", ...classes.map((name) => element("span", name)));
  $("#about").textContent = `Classifier of ${exported}, made with fewleaf. It knows only the classes it was taught.`;
}

// `row` is undefined for one that has gone.
export function showRow(id, row, { isWaiting, model }) {
  if (!row) {
    items.get(id)?.remove();
    return items.delete(id);
  }
  const item = items.get(id) ?? insert(id);
  const [kind, title, detail] = describe(row, isWaiting);
  const isEarlier = row.labels && model && row.model !== model;
  item.className = kind;
  if (row.thumbnail) $("img", item).src = row.thumbnail;
  $("h3", item).textContent = title;
  $(".sure", item).hidden = kind !== "answered";
  $("meter", item).value = row.confidence ?? 0;
  $(".sure span", item).textContent = `${Math.floor(100 * row.confidence)}% sure`;
  $(".detail", item).textContent = detail;
  const facts = [row.note, row.name, shortTime(row.time), isEarlier && "by an earlier classifier"];
  $(".name", item).textContent = facts.filter(Boolean).join(" · ");
  $("button", item).setAttribute("aria-label", `Remove ${row.name}`);
}

export function showCounts(rows) {
  const counts = new Map();
  for (const { labels } of rows.values()) {
    for (const name of labels?.length === 0 ? ["unknown"] : (labels ?? [])) counts.set(name, (counts.get(name) ?? 0) + 1);
  }
  const chips = [...counts].sort((a, b) => b[1] - a[1]).map(([name, count]) => element("span", `${name}: ${count}`));
  $("#counts").replaceChildren(...chips);
  $("#total").textContent = photos(rows.size);
  $("#results").hidden = !rows.size;
  $("#empty").hidden = rows.size > 0;
}

function describe({ labels, runnerUp, chances, error }, isWaiting) {
  if (error) return ["failed", "Can't be read", sentence(error)];
  if (!labels) return isWaiting ? ["waiting", "Waiting…", ""] : ["failed", "Not diagnosed", sentence(UNFINISHED)];
  if (labels.length) return ["answered", labels.join(" + "), runnerUp ? `Runner-up: ${runnerUp}` : ""];
  const cause = chances.length ? "No class fits." : "Unlike the photos it was taught.";
  return ["unknown", "unknown", `${cause} Closest: ${runnerUp}`];
}

// Newest first.
function insert(id) {
  const item = $("#row").content.firstElementChild.cloneNode(true);
  let next = $("#list").firstElementChild;
  while (next && next.dataset.id > id) next = next.nextElementSibling;
  item.dataset.id = id;
  items.set(id, item);
  return $("#list").insertBefore(item, next);
}
