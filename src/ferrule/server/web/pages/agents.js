// Connects other agents to this project's gateway, after showing what that writes.

import { path, post } from "../lib/api.js";
import { blocks } from "../lib/blocks.js";
import { fill, h, icon } from "../lib/dom.js";
import { watch } from "../lib/live.js";
import { patch } from "../lib/patch.js";
import { attempt, badge, button, callout, confirm, page, withCode } from "../lib/widgets.js";

const LEAD =
  "Give another agent this project's tools, skills and commands, under the same grants and rules.";
const SCOPES = [
  ["project", "this project"],
  ["user", "all projects"],
];

export async function agentsPage({ project, signal }) {
  const route = path`/projects/${project.id}/connections`;
  const [list, report] = [h(".stack", { tabindex: -1 }), h(".report")];
  const refresh = watch(route, (rows) => patch(list, rows.map(card)), signal);

  async function change(title, request) {
    const preview = () => post(route, { ...request, preview: true });
    const verb = request.connect ? "Connect" : "Disconnect";
    let plan = await preview();
    if (plan.direct.length) {
      const why = `${title} starts these servers itself, outside Ferrule's control: ${plan.direct.join(", ")}.`;
      request.take_over = await confirm("Take over its servers?", "Take over", h("p", why));
      plan = await preview();
    }
    if (!(await confirm(`${verb} ${title}?`, verb, blocks(plan.blocks)))) return;
    const { notes } = await post(route, request);
    await refresh();
    const done = `${verb}ed. It counts from the next start of ${title}.`;
    fill(report, callout("info", [done, ...notes].join(" ")));
  }

  function card(row) {
    const files = [row.project, row.user].filter(Boolean);
    const control = ([scope, words]) =>
      button(`${row[scope] ? "Disconnect" : "Connect"} ${words}`, (event) =>
        attempt(event.currentTarget, report, () =>
          change(row.title, { agent: row.agent, connect: !row[scope], user: scope === "user" }),
        ),
      );
    return h(
      ".card.key.agent",
      { key: row.agent, role: "group", "aria-label": row.title },
      icon("fork"),
      h(
        "div",
        h(".name", h("strong", row.title), files.length > 0 && badge("Connected", "good")),
        h("small", files.length ? `In ${files.join(" and ")}.` : "Not connected."),
      ),
      SCOPES.map(control),
    );
  }

  await refresh();
  const address = `${location.origin}/api${path`/projects/${project.id}/mcp`}`;
  const overHttp = `To share one process of each server among many windows, point a client at \`${address}\`, with this daemon's token as its bearer token.`;
  return page("Other agents", LEAD, null, report, list, h("p.muted", withCode(overHttp)));
}
