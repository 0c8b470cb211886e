// Elements are only ever built here, from nodes and strings. Nothing is parsed as HTML.

const HIDDEN = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

/** Spells out the characters that could hide or reorder what a person is about to approve. */
export function visible(text) {
  const spell = (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return String(text).replaceAll("\r\n", "\n").replace(HIDDEN, spell);
}

/** Each element's handlers by event type, where `patch` can exchange them. */
export const handlers = new WeakMap();

function dispatch(event) {
  handlers.get(this)?.[event.type]?.(event);
}

export function listen(element, type, handler) {
  handlers.set(element, { ...handlers.get(element), [type]: handler });
  element.addEventListener(type, dispatch);
}

/** `h("a.card.wide", {href, onclick}, ...children)`. The attributes may be left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes.filter(Boolean));
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) listen(element, name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return fill(element, rest);
}

/** Lists are flattened, and `false`, `null` and "" left out. */
export const nodesOf = (children) =>
  children
    .flat(Infinity)
    .filter((child) => child || child === 0)
    .map((child) => (child instanceof Node ? child : new Text(visible(child))));

/** Replaces an element's children. `patch` changes them in place. */
export function fill(element, ...children) {
  const content = document.createDocumentFragment();
  for (const node of nodesOf(children)) content.append(node);
  element.replaceChildren(content);
  return element;
}

const ICONS = {
  chat: "M4 5h16v11H9l-5 4z",
  grid: "M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM14 14h6v6h-6z",
  download: "M12 4v11M7 11l5 5 5-5M5 20h14",
  import: "M3 12h11M10 8l4 4-4 4M9 4h11v16H9",
  clock: "M12 3a9 9 0 100 18 9 9 0 000-18zM12 7v5l3 2",
  chart: "M4 20h16M7 20v-7M12 20V5M17 20V10",
  folder: "M3 6h6l2 2h10v11H3z",
  menu: "M4 6h16M4 12h16M4 18h16",
  plus: "M12 5v14M5 12h14",
  alert: "M12 4l9 16H3zM12 10v4M12 17v.1",
  key: "M8 10a4 4 0 100 8 4 4 0 000-8zM11 11l8-7M16 7l3 3",
  close: "M6 6l12 12M18 6L6 18",
  check: "M5 13l4 4L19 7",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  clip: "M20 11l-8 8a5 5 0 01-7-7l8-8a3.3 3.3 0 014.7 4.7l-8 8a1.6 1.6 0 01-2.3-2.3L15 7",
  pencil: "M4 20l1-4L16 5l3 3L8 19zM14 7l3 3",
  diff: "M12 4v10M7 9h10M7 19h10",
  rewind: "M9 5L4 10l5 5M4 10h11a5 5 0 010 10h-4",
  fork: "M12 20v-7L6 7M12 13l6-6M5 11V6h5M19 11V6h-5",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13M10 11v5M14 11v5",
  down: "M6 9l6 6 6-6",
  search: "M11 4a7 7 0 100 14 7 7 0 000-14zM16 16l5 5",
};

export function icon(name) {
  const make = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const [svg, path] = [make("svg"), make("path")];
  svg.classList.add("icon");
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", ICONS[name]);
  svg.append(path);
  return svg;
}
