// What a plugin holds, and choosing from a collection.

import { fill, h } from "../lib/dom.js";
import { badge, button, count, form, textInput } from "../lib/widgets.js";

export const usable = (parts, kind) => parts.filter((it) => it.kind === kind && !it.problem);

const NOUNS = {
  skill: "skill",
  command: "command",
  agent: "subagent",
  hook: "hook",
  server: "server",
};

/** Such as "2 skills, 1 hook, 1 unusable part". */
export function holds(parts) {
  const numbers = Object.entries(NOUNS).map(([kind, noun]) => [usable(parts, kind).length, noun]);
  numbers.push([parts.filter((it) => it.problem).length, "unusable part"]);
  return numbers
    .filter(([number]) => number)
    .map((it) => count(...it))
    .join(", ");
}

export const whatRuns = (parts) =>
  h(
    "ul.parts",
    parts.map(({ name, runs }) => h("li", `${name}: `, h("code", runs))),
  );

/** For `facts`: every part by name, and in full what a hook or a server would run. */
export function partFacts(parts) {
  const names = (kind) =>
    usable(parts, kind)
      .map((it) => it.name)
      .join(", ");
  const runs = (kind) => usable(parts, kind).length > 0 && whatRuns(usable(parts, kind));
  const faults = parts.filter((it) => it.problem).map((it) => h("li", `${it.name}: ${it.problem}`));
  const ignored = new Set(parts.flatMap((it) => it.ignored ?? []));
  return [
    ["Skills", names("skill")],
    ["Commands", names("command")],
    ["Subagents", names("agent")],
    ["Hooks", runs("hook")],
    ["Servers", runs("server")],
    ["Not usable", faults.length > 0 && h("ul.parts", faults)],
    ["Ignored keys", [...ignored].join(", ")],
  ];
}

/** `chosen` is given the names that were ticked. */
export function chooser(options, chosen) {
  const tally = h("small.tally", { role: "status" });
  const ticked = () => rows.filter((it) => it.box.checked).map((it) => it.name);
  const recount = () => fill(tally, `${ticked().length} of ${options.length} chosen`);
  const rows = options.map(({ name, kind, description, elsewhere }) => {
    const box = h("input", { type: "checkbox", "aria-label": name, onchange: recount });
    const head = h(
      ".name",
      h("strong", name),
      badge(kind === "plugin" ? "Plugin" : "Skill"),
      elsewhere && badge("Another repository", "warn"),
    );
    const row = h(
      "label.option",
      box,
      h("div", head, h("small.clamp", description), h("small", elsewhere)),
    );
    return { name, elsewhere, box, row, text: `${name} ${description}`.toLowerCase() };
  });

  function narrow() {
    const words = filter.value.toLowerCase().split(/\s+/);
    for (const { row, text } of rows) row.hidden = !words.every((it) => text.includes(it));
    none.hidden = rows.some((it) => !it.row.hidden);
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
    // Enter would send the form.
    onkeydown: (event) => event.key === "Enter" && event.preventDefault(),
  });
  const far = options.filter((it) => it.elsewhere).length;
  const none = h("p.muted", { hidden: true }, "Nothing matches.");
  recount();
  return form(
    "Check chosen",
    submit,
    h(
      "p",
      `This source holds ${count(options.length, "item")}. Choose what to install.`,
      far > 0 && ` Choose all leaves out those that lie in other repositories (${far}).`,
    ),
    h(".toolbar", filter, button("Choose all", tickShown), tally),
    h(
      ".members",
      rows.map((it) => it.row),
      none,
    ),
  );
}
