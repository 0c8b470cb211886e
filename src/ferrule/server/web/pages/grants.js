// Which of a server's tools a project may use, and at which gate.

import { get, path, post } from "../lib/api.js";
import { blocks } from "../lib/blocks.js";
import { h } from "../lib/dom.js";
import { button, callout, form } from "../lib/widgets.js";

const PERMISSIONS = { "": "Not granted", read: "Read", write: "Write", exec: "Exec" };

/** `route` leads to the project's capabilities, and `saved` is given the outcome. */
export async function grantsForm(route, { id, grants }, saved) {
  const { tools, held } = await get(route + path`/${id}/tools`);
  if (!Object.keys(tools).length) return h("p.muted", "This server offers no tools.");
  const selects = new Map(Object.keys(tools).map((name) => [name, select(name, grants)]));
  const rows = [...selects].map(([name, it]) =>
    h(".grant", h("strong", name), h("small", tools[name]), it),
  );
  const grantAll = () => selects.forEach((it) => (it.value ||= "exec"));

  async function save() {
    const chosen = [...selects].filter(([, it]) => it.value);
    const allowTools = Object.fromEntries(
      chosen.map(([name, it]) => [name, { permission: it.value }]),
    );
    await saved(await post(`${route}/assign`, { id, allowTools }));
  }

  const gates = h(
    "small",
    "Read, write and exec are gates 0, 1 and 2: a session with a lower gate does not get the tool.",
  );
  const drift = held.length > 0 && [
    callout("warning", "The server has changed. Saving approves this:"),
    blocks(held),
  ];
  const element = form("Save grants", save, drift, rows, gates);
  element.lastChild.append(button("Choose all", grantAll));
  return element;
}

function select(name, grants) {
  const option = ([value, label]) =>
    h("option", { value, selected: grants[name] === value }, label);
  return h("select", { "aria-label": name }, Object.entries(PERMISSIONS).map(option));
}
