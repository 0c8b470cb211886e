// The skills and servers that files set up, and the hooks and rules that were imported.

import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { badge, button, callout, confirm } from "../lib/widgets.js";
import { act } from "./work.js";

const KINDS = { skill: "Skill", mcp: "MCP server", hook: "Hook", rules: "Rules" };

/** Takes an import out of the config folder, once the user has agreed. */
export function removeButton(id, name, summary, report, refresh) {
  async function remove() {
    const about = h("p", "It is taken out of Ferrule's files. The other agent keeps its own.");
    if (!(await confirm(`Remove ${name}?`, "Remove", h("p.runs", summary), about))) return;
    await post("/import/remove", { ids: [id] });
    await refresh();
    report.append(callout("success", `Removed ${name}.`));
  }
  const element = button("Remove", ({ target }) => act(target, report, remove), "danger");
  element.ariaLabel = `Remove ${name}`;
  return element;
}

export function filesCard(entries, report, refresh) {
  const row = ({ id, kind, file, description, imported_from, import_id }) =>
    h(
      ".part-server",
      { key: `${kind} ${id} ${file} ${import_id}` },
      h(
        "div",
        h(".name", h("strong", id), badge(KINDS[kind]), import_id && badge("Imported")),
        h("small.clamp", description),
        h("small", imported_from ? `${file}, imported from ${imported_from}` : file),
      ),
      import_id && removeButton(import_id, id, description, report, refresh),
    );
  const head = h("header.name", h("h2", "From files"), h("small", "Edit a file to change it."));
  return h("section.card", { key: "files", "aria-label": "From files" }, head, entries.map(row));
}
