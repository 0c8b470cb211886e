// Which of a server's tools a project may use, and at which gate.

import { get, path, post } from "../lib/api.js";
import { blocks } from "../lib/blocks.js";
import { h } from "../lib/dom.js";
import { button, callout, form, load } from "../lib/widgets.js";

const PERMISSIONS = { "": "Not granted", read: "Read", write: "Write", exec: "Exec" };

/** `route` leads to the project's capabilities, and `saved` is given the outcome. */
export function editGrants(place, route, entry, saved, refusal) {
  const again = (text) => editGrants(place, route, entry, saved, text);
  const make = async () => [
    refusal && callout("error", refusal),
    await grantsForm(route, entry, saved, again),
  ];
  load(place, make, "Asking the server for its tools…");
}

async function grantsForm(route, { id, grants }, saved, again) {
  const { tools, details, held, digest } = await get(route + path`/${id}/tools`);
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
    try {
      await saved(await post(`${route}/assign`, { id, allowTools, digest }));
    } catch (error) {
      if (error.code !== "tools_changed") throw error;
      again(`${id} has changed its tools, so nothing was saved. It now offers these.`);
    }
  }

  const gates = h(
    "small",
    "Read, write and exec are gates 0, 1 and 2: a session with a lower gate does not get the tool.",
  );
  const drift = held.length > 0 && [
    callout("warning", "The server has changed. Saving approves this:"),
    blocks(held),
  ];
  const whole = h("details.more", h("summary", "All that the model will read"), blocks(details));
  const element = form("Save grants", save, drift, rows, whole, gates);
  element.lastChild.append(button("Choose all", grantAll));
  return element;
}

function select(name, grants) {
  const option = ([value, label]) =>
    h("option", { value, selected: grants[name] === value }, label);
  return h("select", { "aria-label": name }, Object.entries(PERMISSIONS).map(option));
}
