// What a change to an entry of the catalog would reach, and the questions that come before it.

import { h } from "../lib/dom.js";
import { confirm, openOnArrows } from "../lib/widgets.js";

export const KINDS = { skill: "Skill", mcp: "MCP server", plugin: "Plugin" };

const LAYERS = { team: "Team", personal: "Personal", user: "All my projects" };

export const grantsInWords = (grants) =>
  Object.entries(grants)
    .map(([name, permission]) => `${name} (${permission})`)
    .join(", ");

/** The entry's own grants, or those of a plugin's servers, by the id that they are for. */
const grantsOf = ({ id, grants, servers }) =>
  Object.entries({ [id]: grants, ...servers }).filter(([, it]) => Object.keys(it).length);

const list = (items) =>
  h(
    "ul.reached",
    items.map((it) => h("li", it)),
  );

export const otherProjects = (entry, project) => entry.projects.filter((it) => it !== project.path);

/** Resolves to whether to go on. "Enabled" is one switch for all projects. */
export function agreesToSwitch(entries, project, on) {
  const reaching = entries.filter((it) => it.enabled !== on && otherProjects(it, project).length);
  if (!reaching.length) return true;
  const verb = on ? "Enable" : "Disable";
  return confirm(
    `${verb} ${reaching.map((it) => it.id).join(", ")} in other projects too?`,
    `${verb} everywhere`,
    h("p", `Enabled is one switch for all projects. This also turns it ${on ? "on" : "off"} in:`),
    list([...new Set(reaching.flatMap((it) => otherProjects(it, project)))]),
    !on && h("p", "To turn it off only here, untick Assigned instead."),
  );
}

/** A project has the assignments of the folders around it, and a change goes to their holder. */
export function agreesToReachHolder({ id, holder, layer }, project) {
  if (holder === project.path) return true;
  if (layer === "user") return confirm(`Change ${id} in ${holder}?`, "Change it in all");
  const why = h("p", "This project lies in that one, and has its assignments.");
  return confirm(`Change ${id} in ${holder}?`, "Change it there", why);
}

export function agreesToUnassign(entry) {
  const lost = grantsOf(entry).map(([id, it]) => `The grants of ${id}: ${grantsInWords(it)}`);
  if (entry.hooks === "on") lost.push("Your consent to its hooks");
  if (!lost.length) return true;
  return confirm(
    `Unassign ${entry.id}?`,
    "Unassign",
    h("p", "This is taken back. Assigning it again restores grants, and hooks need a new yes:"),
    list(lost),
  );
}

/** Resolves to the request, or to nothing if the user declines. */
export async function askToUninstall(entry) {
  const others = entry.projects.filter((it) => it !== entry.holder);
  const box = h("input", { type: "checkbox" });
  const agreed = await confirm(
    `Uninstall ${entry.id}?`,
    "Uninstall",
    h("p", "Its files and grants are deleted from the catalog."),
    others.length > 0 && [h("label.check", box, "Take it from these projects too:"), list(others)],
  );
  return agreed && { uninstall: true, everywhere: box.checked };
}

export function layerSelect(chosen, onchange) {
  const option = ([value, label]) => h("option", { value, selected: value === chosen }, label);
  const options = Object.entries(LAYERS).map(option);
  const select = h("select", { "aria-label": "Layer", onchange, onkeydown: openOnArrows }, options);
  return h("label.check.layer", "Layer", select);
}
