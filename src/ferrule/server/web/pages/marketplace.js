// Searching the marketplaces, and adding, browsing and removing the user's own.

import { get, path, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { patch } from "../lib/patch.js";
import { button, callout, confirm, count, empty, field, form, textInput } from "../lib/widgets.js";
import { filledIn } from "./sources.js";
import { act, failure, slowly } from "./work.js";

const BUILT_IN = {
  "skills-sh": "skills.sh (skills)",
  clawhub: "ClawHub (skills)",
  "mcp-registry": "MCP Registry (servers)",
};

/** `check` is as `Review.check`. */
export function marketplacePane(check, signal) {
  const provider = h("select");
  const offer = (added) =>
    patch(
      provider,
      [...Object.entries(BUILT_IN), ...added.map(({ name }) => [name, `${name} (plugins)`])].map(
        ([value, label]) => h("option", { key: value, value }, label),
      ),
    );
  offer([]);
  return [searchForm(provider, check, signal), ownMarketplaces(offer, check)];
}

function searchForm(provider, check, signal) {
  const query = textInput({ type: "search", required: true });
  const [report, results] = [h(".report"), h(".stack")];

  function row({ provider, id, name, description, version, installs }) {
    const read = async (ask) =>
      (await ask(path`/marketplaces/${provider}/read?id=${id}`)).descriptor;
    const details = [name !== id && id, version, installs != null && count(installs, "install")];
    return h(
      ".hit",
      h(
        "div",
        h("h3", name || id),
        h("p.clamp", description),
        h("small", details.filter(Boolean).join(" · ")),
      ),
      button("Check source", () => check(read)),
    );
  }

  function search() {
    const route = path`/marketplaces/${provider.value}/search?q=${filledIn(query, "Search for")}`;
    return act(results, report, async () => {
      fill(results);
      const hits = await slowly(report, "Searching…", route, { signal });
      const none = () =>
        empty("search", "Nothing matches", "Try other words, or another marketplace.");
      fill(results, hits.length ? hits.map(row) : none());
    });
  }

  const fields = h(".pair", field("Search in", provider), field("Search for", query));
  return [form("Search", search, fields), report, results];
}

/** `changed` is given the added ones, at first and after each change. */
function ownMarketplaces(changed, check) {
  const [list, report] = [h(".stack"), h(".report")];
  const repository = textInput({ required: true, placeholder: "owner/repo, a URL or a folder" });
  const name = textInput();

  async function refresh() {
    const added = (await get("/marketplaces")).filter((it) => it.source);
    changed(added);
    patch(list, added.map(row));
  }

  const row = ({ name, origin, plugins, source }) =>
    h(
      ".hit",
      { key: name, role: "group", "aria-label": name },
      h("div", h("h3", name), h("small", `${count(plugins, "plugin")} · ${origin}`)),
      button("Browse", () => check(() => ({ source }))),
      button("Remove", ({ target }) => act(target, report, () => remove(name)), "danger"),
    );

  async function remove(name) {
    const stay = h("p", "The plugins that you installed from it stay, and still update.");
    if (!(await confirm(`Remove the marketplace ${name}?`, "Remove", stay))) return;
    await post("/marketplaces/remove", { name });
    await refresh();
  }

  function add() {
    const source = { type: "git", repository: filledIn(repository, "Repository") };
    const body = { source, name: name.value.trim() || null };
    return act(list, report, async () => {
      const added = await slowly(report, "Adding…", "/marketplaces", { body });
      await refresh();
      repository.value = name.value = "";
      report.append(
        callout("success", `Added ${added.name}. Browse it, or choose it under Search in.`),
      );
    });
  }

  refresh().catch((error) => report.append(failure(error)));
  const fields = h(".pair", field("Repository", repository), field("Name (optional)", name));
  const adding = form("Add marketplace", add, fields);
  adding.querySelector(".primary").classList.remove("primary");
  const about = h("small", "Any repository with a marketplace.json in Claude Code's layout.");
  return h(".stack.own", h("div", h("h2", "Your marketplaces"), about), list, adding, report);
}
