import { get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { button, count, empty, field, form, load, textInput } from "../lib/widgets.js";

const PROVIDERS = {
  "skills-sh": "skills.sh (skills)",
  clawhub: "ClawHub (skills)",
  "mcp-registry": "MCP Registry (servers)",
};

/** `check` takes a function that gives the descriptor. */
export function marketplaceSearch(check) {
  const provider = h(
    "select",
    Object.entries(PROVIDERS).map(([value, name]) => h("option", { value }, name)),
  );
  const query = textInput({ type: "search", required: true });
  const results = h(".stack");
  const option = ({ name }) => h("option", { value: name }, `${name} (plugins)`);
  get("/marketplaces").then(
    (all) => provider.append(...all.filter((it) => it.plugins !== null).map(option)),
    () => {}, // A search will say what is wrong.
  );

  function row({ provider, id, name, description, version, installs }) {
    const read = async () => (await get(path`/marketplaces/${provider}/read?id=${id}`)).descriptor;
    const details = [id, version, installs != null && count(installs, "install")]
      .filter(Boolean)
      .join(" · ");
    return h(
      ".hit",
      h("div", h("h3", name || id), h("p", description), h("small", details)),
      button("Check source", () => check(read)),
    );
  }

  async function search() {
    const hits = await get(path`/marketplaces/${provider.value}/search?q=${query.value}`);
    return hits.length
      ? hits.map(row)
      : empty("search", "Nothing matches", "Try other words, or another marketplace.");
  }

  const fields = [field("Search in", provider), field("Search for", query)];
  return [form("Search", () => load(results, search, "Searching…"), fields), results];
}
