// A switch for each skill, command, subagent and hook of an entry.

import { h } from "../lib/dom.js";

const LOADS = { on: "On", explicit: "Only by /ID or $ID" };

/** `change` gets a route's last word and its body. */
export function switches({ id, kind, parts, layer, switches: { off = [], explicit = [] } }, change) {
  const mine = h("input", { type: "checkbox" });
  function row(label, target, whole, isSkill) {
    const isExplicit = isSkill && (explicit.includes(whole) || explicit.includes(id));
    const now = off.includes(label) ? "off" : isExplicit ? "explicit" : "on";
    const states = { ...(isSkill ? LOADS : { on: "On" }), ...(target !== id && { off: "Off" }) };
    const onchange = ({ target: select }) => {
      const alone = select.closest("details").querySelector("input")?.checked;
      const body = { id: target, ...(alone && { layer: "personal" }) };
      if (select.value === "off") change(select, "remove", body);
      else change(select, "assign", { ...body, explicit: select.value === "explicit" });
    };
    const option = ([value, text]) => h("option", { value, selected: value === now }, text);
    const select = h("select", { "aria-label": label, onchange }, Object.entries(states).map(option));
    return h(".grant", { key: `${label} ${now}` }, h("strong", label), select);
  }
  const named = parts
    .filter((it) => it.kind !== "server" && !it.problem)
    .map((it) => [`${it.kind} ${it.name}`, it]);
  const rows = [...new Map(named)].map(([label, it]) =>
    row(label, `${id}:${it.kind}:${it.name}`, `${id}:${it.name}`, it.kind === "skill"),
  );
  if (kind === "skill") rows.push(row(`skill ${id}`, id, id, true));
  const counts = [off.length && `${off.length} off`, explicit.length && `${explicit.length} explicit`];
  const title = ["Switches", ...counts.filter(Boolean)].join(" · ");
  const alone = layer === "team" && h("label.check", mine, "Change them for me alone");
  return rows.length > 0 && h("details.more", { key: "switches" }, h("summary", title), alone, rows);
}
