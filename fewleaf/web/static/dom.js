// Names reach the page only through textContent and attributes, so they stay text.
export const $ = (selector, root = document) => root.querySelector(selector);
export const fromTemplate = (id) => $(`template#${id}`).content.firstElementChild.cloneNode(true);
export const percent = (fraction) => `${Math.round(100 * fraction)}%`;
export const photos = (count) => `${count.toLocaleString("en")} photo${count === 1 ? "" : "s"}`;
const collator = new Intl.Collator("en", { numeric: true });
export const byName = (a, b) => collator.compare(a.name, b.name);
export const isTyping = (element) => element.matches("select, input:not([type=checkbox], [type=radio])");

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function fillMeter(meter, to, from = 0) {
  Object.assign(meter.firstElementChild.style, { marginLeft: percent(from), width: percent(to - from) });
  return meter;
}

// One child for each item. A child whose `key` stays is kept, and with it the focus and the scroll position.
export function sync(parent, items, create, update) {
  const wanted = new Set(items.map((item) => item.key));
  const children = new Map([...parent.children].map((child) => [child.dataset.key, child]));
  for (const [key, child] of children) if (!wanted.has(key)) child.remove();
  let next = parent.firstElementChild;
  for (const item of items) {
    const child = children.get(item.key) ?? create(item);
    if (!children.has(item.key)) child.dataset.key = item.key;
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
    update(child, item);
  }
}
