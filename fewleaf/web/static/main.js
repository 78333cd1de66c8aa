// Starts the page, keeps it in step with the server, and holds the keys and guards that apply everywhere.
import "./items.js"; // first, since the others read what it makes of each state
import "./adding.js";
import "./review.js";
import "./teach.js";
import "./trust.js";
import { undo } from "./changes.js";
import { $, isTyping } from "./dom.js";
import { trouble } from "./notices.js";
import { selectNone } from "./selection.js";
import { refresh, state } from "./server.js";

const POLL_MS = 1000;
const DOUBLE_CLICK = { ms: 450, pixels: 24 };

function showScreen() {
  for (const link of document.querySelectorAll("nav a")) {
    const shown = link.hash === (location.hash === "#review" ? "#review" : "#teach");
    link.ariaCurrent = shown ? "page" : null;
    $(`${link.hash}-screen`).hidden = !shown;
  }
  selectNone();
}

// `hashchange` comes a moment after the click, and until then the old screen would still take keys and clicks.
function followLink(event) {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (link.hash !== location.hash) history.pushState(null, "", link.hash);
  showScreen();
}

// Another tab, a phone or `fit --add` may change things at any time.
async function poll() {
  try {
    if (!document.hidden || !state) await refresh();
    trouble();
  } catch (error) {
    trouble(error.message);
  }
  setTimeout(poll, POLL_MS);
}

// After a button that acts once, the second half of a double click would hit whatever has come to lie there.
let once = null;
function dropSecondClick(event) {
  const near = once && Math.hypot(event.x - once.x, event.y - once.y) < DOUBLE_CLICK.pixels;
  if (!event.detail) return; // a key pressed the button
  if (near && event.timeStamp - once.timeStamp < DOUBLE_CLICK.ms) {
    event.preventDefault();
    event.stopPropagation();
  } else once = event.target.closest("[data-once]") && event;
}

document.onkeydown = (event) => {
  if (isTyping(event.target) || $(".sheet[open]")) return;
  if (event.key === "z" && (event.ctrlKey || event.metaKey) && !event.shiftKey) undo();
  else if (event.key === "?") $("#help").showModal();
  else if (event.key === "Escape" && !$("dialog[open]")) selectNone();
  else return;
  event.preventDefault();
};
addEventListener("click", dropSecondClick, { capture: true });
addEventListener("click", followLink);
addEventListener("hashchange", showScreen);
$("#show-help").onclick = () => $("#help").showModal();

await poll();
if (!location.hash && state?.results.length) history.replaceState(null, "", "#review");
showScreen();
