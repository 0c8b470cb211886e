// A switch for each skill, command, subagent and hook of an entry.

import { h } from "../lib/dom.js";
import { kept } from "../lib/patch.js";
import { openOnArrows } from "../lib/widgets.js";

const LOADS = { on: "On", explicit: "Explicit" };

/** `mine` is a checkbox that outlasts redraws. `change` gets a route's last word and its body. */
export function switches(entry, mine, change) {
  const { id, kind, parts, layer } = entry;
  const { off = [], explicit = [] } = entry.switches;
  function row(label, target, whole, isSkill) {
    const isExplicit = isSkill && (explicit.includes(whole) || explicit.includes(id));
    const now = off.includes(label) ? "off" : isExplicit ? "explicit" : "on";
    const states = { ...(isSkill ? LOADS : { on: "On" }), ...(target !== id && { off: "Off" }) };
    const onchange = ({ target: select }) => {
      const alone = layer === "team" && mine.checked;
      const body = { id: target, ...(alone && { layer: "personal" }) };
      if (select.value === "off") change(select, "remove", body);
      else change(select, "assign", { ...body, explicit: select.value === "explicit" });
    };
    const option = ([value, text]) => h("option", { value, selected: value === now }, text);
    const options = Object.entries(states).map(option);
    const select = h("select", { "aria-label": label, onchange, onkeydown: openOnArrows }, options);
    return h(".grant", { key: label }, h("strong", label), select);
  }
  const named = parts
    .filter((it) => it.kind !== "server" && !it.problem)
    .map((it) => [`${it.kind} ${it.name}`, it]);
  const rows = [...new Map(named)].map(([label, it]) =>
    row(label, `${id}:${it.kind}:${it.name}`, `${id}:${it.name}`, it.kind === "skill"),
  );
  if (kind === "skill") rows.push(row(`skill ${id}`, id, id, true));
  const counts = Object.entries({ off, explicit }).map(
    ([word, them]) => them.length && `${them.length} ${word}`,
  );
  const title = ["Switches", ...counts.filter(Boolean)].join(" · ");
  const alone = layer === "team" && h("label.check", kept(mine), "Change them for me alone");
  const about = h("small", "An explicit skill is loaded only by /ID and $ID.");
  const content = [h("summary", title), about, alone, rows];
  return rows.length > 0 && h("details.more.switches", { key: "switches" }, content);
}
