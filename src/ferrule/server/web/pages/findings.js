// What a check has found, before anything is installed.

import { blocks } from "../lib/blocks.js";
import { h } from "../lib/dom.js";
import { badge, callout, count, facts } from "../lib/widgets.js";
import { holds, partFacts } from "./plugins.js";
import { KINDS } from "./standing.js";

const MOST_NAMED = 8;
const WHAT_STAYS = {
  skill: "",
  mcp: " Its grants stay.",
  plugin: " Its servers' grants and your consent to its hooks are taken back.",
};

const some = (names, noun) =>
  names.length > MOST_NAMED
    ? h("details.more", h("summary", count(names.length, noun)), names.join(", "))
    : names.join(", ");

export const finding = (found) =>
  h(".finding", h(".name", h("h3", found.id), badge(KINDS[found.kind])), body(found));

/** One of many. It is open if it has something to say before an install. */
export function foldedFinding(found) {
  const { id, kind, parts, warnings, replaces } = found;
  const open = warnings.length + found.facts.length + replaces.length > 0;
  const summary = h("summary", h("strong", id), badge(KINDS[kind]), h("small", holds(parts)));
  return h("details.folded", { open }, summary, h(".finding", body(found)));
}

function body(found) {
  const { id, kind, source, description, files, size, scripts, runs, parts, content } = found;
  return [
    description && h("p", description),
    found.warnings.map((text) => callout("warning", text)),
    found.facts.map((text) => callout("info", text)),
    found.replaces.length > 0 && [
      callout(
        "warning",
        `This replaces the ${id} that this project has.${WHAT_STAYS[kind]} What differs:`,
      ),
      blocks(found.replaces),
    ],
    facts([
      // Hooks are shown beside the box that accepts them.
      ...partFacts(parts).filter(([name]) => name !== "Hooks"),
      ["Runs", runs && h("code", runs)],
      ["Reach", found.reach],
      ["Reads", found.variables.join(", ")],
      ["Licence", found.license || "None stated"],
      ["Size", size > 0 && count(size, "byte")],
      ["Files", some(files, "file")],
      ["Scripts", kind !== "mcp" && (some(scripts, "script") || "None")],
      ["Pinned to", source.commit ?? source.version],
      ["Hash", h("small", found.hash)],
    ]),
    content &&
      h(
        "details.more",
        h("summary", "Its instructions"),
        blocks([{ type: "text", text: content }]),
      ),
  ];
}
