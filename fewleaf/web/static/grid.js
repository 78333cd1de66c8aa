// A grid of photos that keep their places, and that can be opened, selected and labelled by pointer or key.
import { actionOfKey, actions } from "./actions.js";
import { $, fromTemplate, sync } from "./dom.js";
import { actOnSelection, select, selected } from "./selection.js";
import { paintTile } from "./tile.js";
import { view } from "./viewer.js";

const PAGE = 120; // tiles are made as the user scrolls to them

export class Grid {
  #list;
  #order = new Set(); // keys; one that has gone stays here, so that an undo puts it back in its place
  #items = [];
  #limit = PAGE;
  #anchor = 0;
  #end = new IntersectionObserver((seen) => seen.some((each) => each.isIntersecting) && this.#grow(), {
    rootMargin: "50%",
  });

  constructor(list) {
    this.#list = list;
    list.onclick = (event) => this.#click(event);
    list.onkeydown = (event) => this.#key(event);
    list.onkeyup = (event) => event.key === " " && event.preventDefault(); // Firefox would click
    list.addEventListener("focusin", ({ target }) => this.#makeTabStop(target.closest(".tile")));
  }

  // New items join at the end. The others stay where they are for as long as they are among `kept`.
  // Gives whether the grid now differs from `wanted`.
  show(wanted, kept = wanted) {
    for (const { key } of wanted) this.#order.add(key);
    const byKey = new Map([...kept, ...wanted].map((item) => [item.key, item]));
    this.#items = [...this.#order].map((key) => byKey.get(key)).filter(Boolean);
    this.#render();
    return this.#items.some((item, at) => item.key !== wanted[at]?.key);
  }

  forgetPlaces() {
    this.#order.clear();
    this.#limit = PAGE;
    this.#makeTabStop(null);
  }

  #keys = () => this.#items.map((item) => item.key);
  #placeOf = (element) => [...this.#list.children].indexOf(element.closest(".tile"));

  #render() {
    const focused = this.#placeOf(document.activeElement);
    sync(this.#list, this.#items.slice(0, this.#limit), () => fromTemplate("tile"), paintTile);
    if (focused >= 0 && !this.#list.contains(document.activeElement)) this.#focus(focused);
    if (!$("[tabindex='0']", this.#list)) this.#makeTabStop(this.#list.firstElementChild);
    this.#end.disconnect();
    if (this.#items.length > this.#limit) this.#end.observe(this.#list.lastElementChild);
  }

  #grow(least = this.#limit) {
    this.#limit = least + PAGE;
    this.#render();
  }

  #makeTabStop(tile) {
    $("[tabindex='0']", this.#list)?.setAttribute("tabindex", -1);
    if (tile) $(".open", tile).tabIndex = 0;
  }

  #focus(wanted) {
    const at = Math.max(0, Math.min(wanted, this.#items.length - 1));
    if (at >= this.#limit) this.#grow(at);
    this.#list.children[at]?.firstElementChild.focus();
  }

  #toggle(at, run) {
    const from = run && selected.size ? this.#anchor : at;
    const keys = this.#keys().slice(Math.min(from, at), Math.max(from, at) + 1);
    select(keys, run || !selected.has(this.#items[at].key), this.#keys);
    this.#anchor = at;
  }

  #click({ target, detail, shiftKey, ctrlKey, metaKey }) {
    const at = this.#placeOf(target);
    if (at < 0) return;
    this.#focus(at); // Safari leaves a clicked button unfocused
    const selecting = target.matches("input") || shiftKey || ctrlKey || metaKey || (selected.size && detail);
    if (selecting) return this.#toggle(at, shiftKey);
    view(this.#items, at, (key) => this.#keys().includes(key) && this.#focus(this.#keys().indexOf(key)));
  }

  #key(event) {
    const at = this.#placeOf(event.target);
    const tiles = [...this.#list.children];
    const across = tiles.filter((tile) => tile.offsetTop === tiles[0].offsetTop).length;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across, Home: -Infinity, End: Infinity }[
      event.key
    ];
    const action = actionOfKey(event);
    if (step && !event.altKey) this.#focus(at + step);
    else if (event.key === " ") this.#toggle(at, event.shiftKey);
    else if (event.key === "a" && (event.ctrlKey || event.metaKey)) select(this.#keys(), true, this.#keys);
    else if (action) selected.size ? actOnSelection(...action) : this.#act(at, ...action);
    else return;
    event.preventDefault();
  }

  // The focus goes on before the server answers, so that quick keys label one photo each.
  async #act(at, action, argument) {
    if (await actions[action]([this.#items[at]], argument)) this.#focus(at + 1);
  }
}
