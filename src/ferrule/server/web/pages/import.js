// Adopting the MCP servers, hooks and rules that the user has set up in other agents.

import { get, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { patch } from "../lib/patch.js";
import { badge, button, callout, count, empty, page } from "../lib/widgets.js";
import { removeButton } from "./files.js";
import { act } from "./work.js";

const AGENTS = {
  claude: "Claude Code",
  codex: "Codex",
  cursor: "Cursor",
  gemini: "Gemini CLI",
  opencode: "opencode",
  vscode: "VS Code",
};
const KINDS = { server: "MCP server", hook: "Hook", rules: "Rules" };
const LEAD =
  "Copy the MCP servers, hooks and rules of your other agents. They then hold in every project, and the other agents' files are not changed.";

export async function importPage({ signal }) {
  const [list, report] = [h(".stack"), h(".report")];
  const submit = button("", () => act(submit, report, adopt), "primary");
  // What the user has ticked or unticked. The rest is ticked if importing it gains something.
  const ticks = new Map();
  const isTicked = (it) => it.state === "new" && (ticks.get(it.id) ?? !it.in_place);
  let found = await get("/import", signal);

  function show() {
    const { items, files, faults } = found;
    const cards = Object.entries(files).map(([file, idle]) => {
      const own = items.filter((it) => it.file === file);
      return own.length + idle.length > 0 && fileCard(file, own, own.map(row), idle);
    });
    patch(
      list,
      faults.map((text) => callout("warning", text)),
      cards.some(Boolean) ? cards : h(".card", nothing()),
    );
    patch(submit, `Import ${count(items.filter(isTicked).length, "item")}`);
    submit.hidden = !items.some((it) => it.state === "new");
  }

  function row(item) {
    const { id, kind, name, summary, state, note, project, in_place, import_id } = item;
    const onchange = ({ target }) => {
      ticks.set(id, target.checked);
      show();
    };
    const checked = isTicked(item) || state === "imported";
    const box = {
      type: "checkbox",
      "aria-label": id,
      checked,
      disabled: state !== "new",
      onchange,
    };
    const remarks = [
      project && `Only in ${project}.`,
      in_place && state === "new" && "It works here already. Importing makes a copy.",
      note,
    ];
    return h(
      "label.option",
      { key: id },
      h("input", box),
      h(
        "div",
        h(
          ".name",
          h("strong", name),
          badge(KINDS[kind]),
          state === "imported" && badge("Imported", "good"),
          state === "refused" && badge("Refused", "bad"),
        ),
        h("p.runs", summary),
        h("small", remarks.filter(Boolean).join(" ")),
        import_id && h(".actions", removeButton(import_id, name, summary, report, refresh)),
      ),
    );
  }

  async function adopt() {
    const chosen = () => found.items.filter(isTicked);
    const shown = JSON.stringify(chosen());
    if (!chosen().length) throw new Error("Tick at least one.");
    await refresh();
    if (JSON.stringify(chosen()) !== shown)
      throw new Error("Those files have changed, so nothing was imported. Look at them again.");
    const adopted = await post("/import", { ids: chosen().map((it) => it.id) });
    await refresh();
    report.append(callout("success", outcome(adopted)));
  }

  async function refresh() {
    found = await get("/import", signal);
    show();
  }

  show();
  return page("Import", LEAD, null, list, report, h(".actions", submit));
}

const fileCard = (file, items, rows, idle) =>
  h(
    "section.card",
    { key: file, "aria-label": file },
    h("header.name", items.length > 0 && h("h2", AGENTS[items[0].agent]), h("small", file)),
    rows.length > 0 && h(".rows", rows),
    idle.length > 0 && h("small", `Not supported: ${idle.join(", ")}`),
  );

const nothing = () =>
  empty(
    "folder",
    "Nothing to import",
    `No servers, hooks or rules were found in the settings of ${Object.values(AGENTS).join(", ")}.`,
  );

function outcome(adopted) {
  const server = adopted.find((it) => it.kind === "server");
  return [
    `Imported ${count(adopted.length, "item")}.`,
    server &&
      `A server's tools still need approval: send \`/mcp approve ${server.name}\` in a chat.`,
    adopted.some((it) => it.kind === "rules") && "The rules hold from the next chat.",
  ]
    .filter(Boolean)
    .join(" ");
}
