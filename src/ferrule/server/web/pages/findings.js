// What a check has found, before anything is installed.

import { blocks } from "../lib/blocks.js";
import { h } from "../lib/dom.js";
import { badge, callout, count, facts } from "../lib/widgets.js";
import { holds, partFacts } from "./plugins.js";
import { KINDS } from "./standing.js";

const MOST_NAMED = 20;

const some = (names) =>
  names.slice(0, MOST_NAMED).join(", ") +
  (names.length > MOST_NAMED ? ` and ${names.length - MOST_NAMED} more` : "");

export const finding = (found) =>
  h(".finding", h(".name", h("h3", found.id), badge(KINDS[found.kind])), body(found));

/** One of many. It is open if it has something to say before an install. */
export function foldedFinding(found) {
  const { id, kind, parts, warnings, replaces } = found;
  const open = warnings.length + replaces.length > 0;
  const summary = h("summary", h("strong", id), badge(KINDS[kind]), h("small", holds(parts)));
  return h("details.folded", { open }, summary, h(".finding", body(found)));
}

function body(found) {
  const { id, kind, source, description, files, size, scripts, runs, parts, content } = found;
  const kept = kind === "mcp" ? " Its grants stay." : "";
  return [
    description && h("p", description),
    found.warnings.map((text) => callout("warning", text)),
    found.replaces.length > 0 && [
      callout("warning", `This replaces the ${id} that this project has.${kept} What differs:`),
      blocks(found.replaces),
    ],
    facts([
      ["Pinned to", source.commit ?? source.version],
      ["Runs", runs && h("code", runs)],
      ["Reads", found.variables.join(", ")],
      ["Licence", found.license || "None stated"],
      ["Size", size > 0 && count(size, "byte")],
      ["Files", kind === "plugin" ? count(files.length, "file") : some(files)],
      ["Scripts", kind !== "mcp" && (some(scripts) || "None")],
      ["Hash", h("small", found.hash)],
    ]),
    parts.length > 0 && partFacts(parts),
    content &&
      h("details.more", h("summary", "Its instructions"), blocks([{ type: "text", text: content }])),
  ];
}
