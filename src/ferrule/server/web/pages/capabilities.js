// The catalog, as one project sees it.

import { path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { watch } from "../lib/live.js";
import { keyed, patch } from "../lib/patch.js";
import { href } from "../lib/routes.js";
import { button, callout, empty, page, textInput } from "../lib/widgets.js";
import { CapabilityCard } from "./capability.js";
import { filesCard } from "./files.js";
import { act, plainly, slowly } from "./work.js";

const AT_FIRST = 100;
const LEAD = "A capability works here once it is installed, enabled and assigned to this project.";

export async function capabilitiesPage({ project, signal }) {
  const route = path`/projects/${project.id}/capabilities`;
  const filter = textInput({
    type: "search",
    placeholder: "Filter",
    "aria-label": "Filter",
    oninput: () => show(),
  });
  const [summary, report, list] = [h("small.tally"), h(".report"), h(".stack")];
  const updates = h(".report");
  const checkAll = button("Check all for updates", () => act(checkAll, report, findOutdated));
  const toolbar = h(".toolbar", filter, checkAll, summary);
  // The command line and other sessions change the same catalog.
  const refresh = watch(route, take, signal);
  const refreshFiles = watch(`${route}/files`, takeFiles, signal);
  const cards = keyed(
    (entry) => entry.id,
    () => new CapabilityCard(project, route, refresh),
  );
  // A card that the filter hides is kept, since it may be at work or hold an open editor.
  const made = new Set();
  let [all, files, most] = [[], [], AT_FIRST];
  let outdated = new Map();

  function show() {
    const words = filter.value.toLowerCase().split(/\s+/);
    const fitting = all.filter((it) => words.every((word) => textOf(it).includes(word)));
    const shown = new Set(fitting.slice(0, most).map((it) => it.id));
    for (const id of shown) made.add(id);
    const entries = all
      .filter((it) => made.has(it.id))
      .map((it) => ({
        ...it,
        hidden: !shown.has(it.id),
        outdated: outdated.get(it.id) === it.hash,
      }));
    const inFiles = files.filter((it) => {
      const text = [it.id, it.description, it.file, it.imported_from].join(" ").toLowerCase();
      return words.every((word) => text.includes(word));
    });
    const longest = Math.max(fitting.length, inFiles.length);
    toolbar.hidden = !all.length && !files.length;
    patch(summary, tally(all));
    const changed = all.filter((it) => outdated.get(it.id) === it.hash).map((it) => it.id);
    const news = `Changed at the source: ${changed.join(", ")}. Check for update shows how.`;
    patch(updates, changed.length > 0 && callout("info", news));
    patch(
      list,
      cards(entries),
      !longest && h(".card", toolbar.hidden ? nothingInstalled(project) : nothingMatches()),
      inFiles.length > 0 && filesCard(inFiles.slice(0, most), report, refreshFiles),
      longest > most && button(`Show all ${fitting.length + inFiles.length}`, showAll),
    );
  }

  const textOf = (it) =>
    [it.id, it.description, it.origin, it.status, it.layer, ...it.parts.map(({ name }) => name)]
      .concat(outdated.get(it.id) === it.hash ? "update available" : [])
      .join(" ")
      .toLowerCase();

  function showAll() {
    most = Infinity;
    show();
    list.querySelectorAll("article:not([hidden])")[AT_FIRST]?.focus();
  }

  function take(entries) {
    all = entries;
    show();
  }

  function takeFiles(entries) {
    // What can be removed comes first, so that many skills do not hide it.
    files = entries.toSorted((a, b) => !a.import_id - !b.import_id);
    show();
  }

  async function findOutdated() {
    const found = await slowly(report, "Checking…", `${route}/outdated`, { signal });
    const ids = found.filter((it) => !it.problem).map((it) => it.id);
    const silent = found.filter((it) => it.problem);
    outdated = new Map(all.filter((it) => ids.includes(it.id)).map((it) => [it.id, it.hash]));
    show();
    fill(
      report,
      !found.length && callout("success", "All that is assigned here is up to date."),
      silent.map((it) => callout("warning", `${it.id} was not checked. ${plainly(it.problem)}`)),
    );
  }

  await Promise.all([refresh(), refreshFiles()]);
  const install = { href: href(project.id, "install") };
  const action = h("a.button.primary", install, "Install capability");
  return page("Skills & tools", LEAD, action, toolbar, updates, report, list);
}

function tally(all) {
  const groups = Map.groupBy(all, (it) => it.status);
  const counts = [...groups].sort(([a], [b]) => (b === "In use") - (a === "In use"));
  const parts = counts.map(([label, them]) => `${label}: ${them.length}`);
  return [`Installed: ${all.length}`, ...parts].join(" · ");
}

const nothingMatches = () => empty("search", "Nothing matches", "Try other words.");

const nothingInstalled = (project) =>
  empty(
    "grid",
    "Nothing is installed yet",
    "Skills, plugins and MCP servers that you install appear here.",
    h("a.button", { href: href(project.id, "import") }, "Import from another agent"),
  );
