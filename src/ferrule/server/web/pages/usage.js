// What was used in this project, over time, and what is assigned and was not.

import { get, path, post } from "../lib/api.js";
import { table } from "../lib/blocks.js";
import { h } from "../lib/dom.js";
import {
  attempt,
  button,
  confirm,
  count,
  empty,
  field,
  load,
  page,
  sheet,
} from "../lib/widgets.js";

const LEAD = "From the records of chats, jobs and other agents. Nothing leaves this machine.";
const GROUPS = ["tool", "skill", "server", "model", "project"];
const SPANS = [30, 7, 90];
const DAY = 86_400_000;

export async function usagePage({ project }) {
  const route = path`/projects/${project.id}`;
  const place = h(".stack");
  const choice = (values, label) =>
    h(
      "select",
      { onchange: () => refresh() },
      values.map((value) => h("option", { value }, label(value))),
    );
  const by = choice(GROUPS, (name) => name[0].toUpperCase() + name.slice(1));
  const span = choice(SPANS, (days) => `Last ${days} days`);
  const ask = (end, fields) =>
    get(`${route}/usage${end}?${new URLSearchParams({ since: `${span.value}d`, ...fields })}`);

  function showCalls(name) {
    const list = h(".stack");
    sheet(`Calls of ${name}`, list);
    load(list, async () => callsTable(await ask("/calls", { name })));
  }

  function unusedCard(unused) {
    const report = h(".report");
    const unassign = (event) =>
      attempt(event.currentTarget, report, async () => {
        const names = h("p", `${unused.join(", ")}. They stay installed.`);
        if (!(await confirm("Unassign what was not used?", "Unassign", names))) return;
        for (const id of unused) await post(`${route}/capabilities/remove`, { id });
        await refresh();
      });
    const words = `Assigned, and not used in these ${span.value} days: ${unused.join(", ")}.`;
    return h(".card.unused", h("p", words), button("Unassign unused", unassign), report);
  }

  const refresh = () =>
    load(place, async () => {
      const { rows, days, unused } = await ask("", { by: by.value });
      if (!rows.length) return h(".card", empty("chart", "Nothing was used", "Try a longer span."));
      const opens = !["model", "project"].includes(by.value) && showCalls;
      return [
        chart(days, Number(span.value)),
        unused.length > 0 && unusedCard(unused),
        rowsTable(rows, opens),
      ];
    });

  await refresh();
  const choices = h(".usage-choices", field("By", by), field("Over", span));
  return page("Usage", LEAD, null, choices, place);
}

function chart(days, span) {
  const uses = new Map(days.map((it) => [it.day, it.uses]));
  const most = Math.max(1, ...uses.values());
  const dates = Array.from({ length: span + 1 }, (_, at) =>
    new Date(Date.now() - (span - at) * DAY).toLocaleDateString("sv"),
  );
  const bar = (date) => {
    const element = h("div", { title: `${date}: ${count(uses.get(date) ?? 0, "use")}` });
    element.style.height = `${(100 * (uses.get(date) ?? 0)) / most}%`;
    return element;
  };
  const total = days.reduce((sum, it) => sum + it.uses, 0);
  const words = `${count(total, "use")}, and at most ${most.toLocaleString()} in a day`;
  return h(
    "figure.card.chart",
    h("figcaption", total ? words : "No uses"),
    h(".bars", { role: "img", "aria-label": `Uses by day: ${words}` }, dates.map(bar)),
    h(".axis", h("small", dates[0]), h("small", "Today")),
  );
}

function rowsTable(rows, showCalls) {
  const hasCost = rows.some((row) => row.cost_usd);
  const columns = ["Name", "Uses", "Failures", "Denials", "Seconds", "Tokens"];
  const cells = ({ name, uses, failures, denials, seconds, tokens, cost_usd }) => [
    h("td", showCalls && uses ? button(name, () => showCalls(name), "quiet") : name),
    [uses, failures, denials, Math.round(seconds), tokens].map((it) => h("td", it.toLocaleString())),
    hasCost && h("td", cost_usd ? `$${cost_usd.toFixed(2)}` : ""),
  ];
  const head = [...columns, ...(hasCost ? ["Cost"] : [])].map((name) => h("th", name));
  const body = rows.map((row) => h("tr", cells(row)));
  return h(".table.usage", { tabindex: 0 }, h("table", h("thead", h("tr", head)), h("tbody", body)));
}

function callsTable(calls) {
  const hosts = ({ reached, refused }) =>
    [...reached, ...refused.map((host) => `${host} (refused)`)].join(", ");
  const row = (it) => [
    new Date(it.time).toLocaleString(),
    ...[it.caller, it.tool, it.arguments, it.outcome, hosts(it)],
  ];
  return table(["Time", "Caller", "Tool", "Arguments", "Outcome", "Hosts"], calls.map(row));
}
