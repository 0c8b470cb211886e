// What a plugin holds, and choosing from a collection.

import { fill, h } from "../lib/dom.js";
import { badge, button, count, facts, form, textInput } from "../lib/widgets.js";

export const usable = (parts, kind) => parts.filter((it) => it.kind === kind && !it.problem);

export const whatRuns = (parts) =>
  h(
    "ul.parts",
    parts.map(({ name, runs }) => h("li", `${name}: `, h("code", runs))),
  );

/** Every part by name, and in full what a hook or a server would run. */
export function partFacts(parts) {
  const names = (kind) =>
    usable(parts, kind)
      .map((it) => it.name)
      .join(", ");
  const runs = (kind) => usable(parts, kind).length > 0 && whatRuns(usable(parts, kind));
  const faults = parts.filter((it) => it.problem).map((it) => h("li", `${it.name}: ${it.problem}`));
  const ignored = new Set(parts.flatMap((it) => it.ignored ?? []));
  return facts([
    ["Skills", names("skill")],
    ["Commands", names("command")],
    ["Subagents", names("agent")],
    ["Hooks", runs("hook")],
    ["Servers", runs("server")],
    ["Not usable", faults.length > 0 && h("ul.parts", faults)],
    ["Ignored keys", [...ignored].join(", ")],
  ]);
}

/** `chosen` is given the names that were ticked. */
export function chooser(options, chosen) {
  const tally = h("small", { role: "status" });
  const ticked = () => rows.filter((it) => it.box.checked).map((it) => it.name);
  const recount = () => fill(tally, `${ticked().length} of ${options.length} chosen`);
  const rows = options.map(({ name, kind, description, elsewhere }) => {
    const box = h("input", { type: "checkbox", "aria-label": name, onchange: recount });
    const head = h(".name", h("strong", name), badge(elsewhere ? "Another repository" : kind));
    const row = h("label.option", box, h("div", head, h("small.clamp", description)));
    return { name, elsewhere, box, row, text: `${name} ${description}`.toLowerCase() };
  });

  function narrow() {
    const words = filter.value.toLowerCase().split(/\s+/);
    for (const { row, text } of rows) row.hidden = !words.every((it) => text.includes(it));
  }

  // One in another repository is only ever ticked by itself.
  function tickShown() {
    const shown = rows.filter((it) => !it.row.hidden && !it.elsewhere);
    const on = shown.some((it) => !it.box.checked);
    for (const { box } of shown) box.checked = on;
    recount();
  }

  function submit() {
    if (!ticked().length) throw new Error("Tick at least one.");
    return chosen(ticked());
  }

  const filter = textInput({
    type: "search",
    placeholder: "Filter",
    "aria-label": "Filter",
    oninput: narrow,
  });
  recount();
  return form(
    "Check chosen",
    submit,
    h("p", `This source holds ${count(options.length, "item")}. Choose what to install.`),
    h(".toolbar", filter, button("Choose all", tickShown), tally),
    h(
      ".options",
      rows.map((it) => it.row),
    ),
  );
}
