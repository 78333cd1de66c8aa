// How far to trust the classifier, and what would improve it.
import { $, fillMeter, make, percent, sync } from "./dom.js";
import { exampleKey, itemAt, pictureOf } from "./items.js";
import { onState, state } from "./server.js";
import { view } from "./viewer.js";

const MOST_SUSPECTS = 6; // the viewer goes on through the rest

const suspects = () => state.trust.suspects.map(({ digest }) => itemAt(exampleKey(digest)));

function createSuspect(item) {
  const onclick = () =>
    view(
      suspects(),
      suspects().findIndex(({ key }) => key === item.key),
    );
  const picture = make("img", { loading: "lazy", src: pictureOf(item, "thumbnail"), alt: "" });
  return make("button", { onclick }, picture, make("span", {}, make("b", {}, item.name), make("small")));
}

onState(() => {
  const { trust } = state;
  $("#intro").hidden = Boolean(trust);
  $("#trust").hidden = !trust;
  if (!trust) return;
  const [low, high] = trust.expected_range ?? [];
  const known = trust.expected_accuracy !== null;
  $("#expected").textContent = known ? percent(trust.expected_accuracy) : "Can't tell yet";
  $("#expected").classList.toggle("quiet", !known);
  $("#range").hidden = $("#expected-range").hidden = !known;
  if (known) fillMeter($("#range"), high, low);
  $("#expected-range").textContent = known ? `Likely between ${percent(low)} and ${percent(high)} on new photos.` : "";
  $("#advice").replaceChildren(...trust.advice.map((sentence) => make("li", {}, sentence)));
  $("#suspicion").hidden = !trust.suspects.length;
  sync($("#suspects"), suspects().slice(0, MOST_SUSPECTS), createSuspect, (button, { label, looksLike }) => {
    $("small", button).textContent = `taught as ${label}, looks like ${looksLike}`;
  });
});
