// Changes what is on the page in place, so that an open section, the focus, typed text, a scroll
// position and a selection all survive a refresh.

import { handlers, listen, nodesOf } from "./dom.js";

// The user, and `attempt`, set these on the element that is on the page.
const LEFT_ALONE = ["open", "aria-busy"];
const keptElements = new WeakSet();

/**
 * Like `fill`, but what is there already is changed to look like the new children, and takes
 * their handlers. Children are paired by their `key` attribute, or else in order, by tag and first
 * class. A new child may thus never reach the page: its handlers should use `event.currentTarget`,
 * and an element that code holds on to must be `kept`.
 */
export function patch(parent, ...children) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const wanted = nodesOf(children).map((node) => {
    const old = spare.get(identity(node))?.shift() ?? node;
    if (old !== node) change(old, node);
    return old;
  });
  for (const unused of spare.values()) for (const node of unused) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else place(parent, node, next);
  }
  return parent;
}

/**
 * Marks an element that `patch` only places, and never looks into. Pass it to `patch` itself:
 * `h` would take it off the page for a moment, and it would lose the focus.
 */
export function kept(element) {
  keptElements.add(element);
  return element;
}

/**
 * Rows with a state of their own. `makeRow(item)` is called once for each key, and gives
 * `{element, show(item)}`. The result turns the present items into their elements, for `patch`:
 *
 *     const cards = keyed((job) => job.id, jobCard);
 *     patch(list, jobs.length ? cards(jobs) : "Nothing is scheduled");
 */
export function keyed(keyOf, makeRow) {
  let rows = new Map();
  return (items) => {
    rows = new Map(items.map((item) => [keyOf(item), rows.get(keyOf(item)) ?? makeRow(item)]));
    return items.map((item) => {
      const row = rows.get(keyOf(item));
      row.show(item);
      return kept(row.element);
    });
  };
}

function identity(node) {
  if (keptElements.has(node)) return node;
  return `${node.nodeName} ${node.getAttribute?.("key") ?? node.classList?.[0]}`;
}

function place(parent, node, before) {
  const focused = node.contains(document.activeElement) && document.activeElement;
  parent.insertBefore(node, before);
  if (focused) focused.focus({ preventScroll: true });
}

function change(old, fresh) {
  if (old instanceof Text) return changeText(old, fresh.data);
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (LEFT_ALONE.includes(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
    // Once the user has chosen, the attribute alone has no effect.
    if (name === "selected") old.selected = value !== null;
  }
  if (old instanceof HTMLInputElement) old.checked = fresh.checked;
  handlers.delete(old);
  for (const [type, handler] of Object.entries(handlers.get(fresh) ?? {}))
    listen(old, type, handler);
  patch(old, [...fresh.childNodes]);
}

/** Only what follows the common start is replaced, since a selection in replaced text is lost. */
function changeText(node, text) {
  const old = node.data;
  if (old === text) return;
  let same = 0;
  while (same < old.length && old[same] === text[same]) same++;
  node.replaceData(same, old.length - same, text.slice(same));
}
