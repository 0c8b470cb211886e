import { get, path, post } from "../lib/api.js";
import { blocks } from "../lib/blocks.js";
import { fill, h } from "../lib/dom.js";
import { href } from "../lib/routes.js";
import {
  attempt,
  badge,
  button,
  callout,
  confirm,
  count,
  empty,
  facts,
  page,
  textInput,
} from "../lib/widgets.js";
import { editGrants } from "./grants.js";
import { partFacts, usable, whatRuns } from "./plugins.js";

const BYTES_PER_TOKEN = 3.5;
const REFRESH_MS = 3000;
const AT_FIRST = 100;

export const KINDS = { skill: "Skill", mcp: "MCP server", plugin: "Plugin" };

export async function capabilitiesPage({ project, signal }) {
  const route = path`/projects/${project.id}/capabilities`;
  const install = h(
    "a.button.primary",
    { href: href(project.id, "install") },
    "Install capability",
  );
  const filter = textInput({
    type: "search",
    placeholder: "Filter",
    "aria-label": "Filter",
    oninput: () => show(),
  });
  const summary = h("small");
  const toolbar = h(".toolbar", filter, summary);
  const list = h(".stack");
  const cards = new Map();
  let all;

  function cardOf(entry) {
    if (!cards.has(entry.id)) cards.set(entry.id, new Card(route, refresh));
    return cards.get(entry.id).show(entry);
  }

  function show(most = AT_FIRST) {
    const words = filter.value.trim().toLowerCase();
    const fitting = all.filter((it) =>
      `${it.id} ${it.description} ${it.origin}`.toLowerCase().includes(words),
    );
    const none = all.length
      ? empty("search", "Nothing matches", "Try other words.")
      : empty(
          "grid",
          "Nothing is installed yet",
          "Skills, plugins and MCP servers that you install appear here. `/skills` in a chat also lists those in the project's own folders.",
        );
    const focused = document.activeElement;
    toolbar.hidden = !all.length;
    fill(
      summary,
      `${all.length} installed, ${all.filter((it) => it.enabled && it.assigned).length} in use here`,
    );
    fill(
      list,
      fitting.length ? fitting.slice(0, most).map(cardOf) : h(".card", none),
      fitting.length > most && button(`Show all ${fitting.length}`, () => show(Infinity)),
    );
    focused.focus({ preventScroll: true });
  }

  // The command line and other sessions change the same catalog.
  async function refresh() {
    const now = await get(route, signal);
    if (JSON.stringify(now) === JSON.stringify(all)) return;
    all = now;
    show();
  }

  await refresh();
  const timer = setInterval(() => document.hidden || refresh().catch(() => {}), REFRESH_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  const lead =
    "A capability works here once it is installed, enabled and assigned to this project.";
  return page("Skills & tools", lead, install, toolbar, list);
}

/** It outlives its entry's changes, so that focus and messages stay where they are. */
class Card {
  #about = h(".stack");
  #details = h(".stack");
  #editor = h(".stack");
  #report = h(".report");
  #enabled = this.#box((on) => this.#post(on ? "enable" : "disable"));
  #assigned = this.#box((on) =>
    on ? this.#post("assign", { activate: true }) : this.#post("remove"),
  );
  #hooks = this.#box((on) => this.#setHooks(on));
  #hooksLabel = h("label.check", this.#hooks, "Hooks run");
  #parts = h(".stack");
  #contents = h("details.more", h("summary", "Parts"), this.#parts);
  #states = h(
    ".states",
    h("label.check", h("input", { type: "checkbox", checked: true, disabled: true }), "Installed"),
    h("label.check", this.#enabled, "Enabled"),
    h("label.check", this.#assigned, "Assigned to this project"),
    this.#hooksLabel,
  );
  #grant = button("Grant tools", () => this.#editGrants(this.#entry));
  #actions = h(
    ".actions",
    this.#grant,
    button("Check for update", ({ target }) => attempt(target, this.#report, () => this.#update())),
    button(
      "Uninstall",
      ({ target }) => attempt(target, this.#report, () => this.#uninstall()),
      "danger",
    ),
  );
  #element = h(
    "article.card",
    this.#about,
    this.#states,
    this.#details,
    this.#contents,
    this.#editor,
    this.#report,
    this.#actions,
  );
  #route;
  #refresh;
  #entry;

  constructor(route, refresh) {
    [this.#route, this.#refresh] = [route, refresh];
  }

  show(entry) {
    const { id, kind, enabled, assigned, description, origin, tools, grants, held, prompt_bytes } =
      entry;
    this.#entry = entry;
    this.#element.ariaLabel = id;
    this.#enabled.checked = enabled;
    this.#assigned.checked = assigned;
    this.#grant.hidden = !(kind === "mcp" && enabled && assigned);
    this.#hooks.checked = entry.hooks === "on";
    this.#hooksLabel.hidden = !(entry.hooks && enabled && assigned);
    this.#contents.hidden = kind !== "plugin";
    fill(this.#parts, partFacts(entry.parts), enabled && assigned && this.#servers());
    const granted = Object.entries(grants).map(([name, permission]) => `${name} (${permission})`);
    const cost = `About ${count(Math.ceil(prompt_bytes / BYTES_PER_TOKEN), "token")}`;
    fill(
      this.#about,
      h("header.card-head", h(".name", h("h2", id), badge(KINDS[kind])), standing(entry)),
      description && h("p.clamp", description),
    );
    fill(
      this.#details,
      held.length > 0 &&
        callout("warning", `Changes are held: ${held.join(", ")}. Review them under Grant tools.`),
      facts([
        ["Source", origin],
        [
          "Grants",
          kind === "mcp" && (granted.join(", ") || `None of its ${count(tools.length, "tool")}`),
        ],
        [
          "Prompt cost",
          prompt_bytes
            ? `${cost}, ${kind === "mcp" ? "once its tools are sent" : "when it is listed"}`
            : "None",
        ],
      ]),
    );
    return this.#element;
  }

  #box(change) {
    const onchange = async ({ target }) => {
      await attempt(this.#states, this.#report, () => change(target.checked));
      this.show(this.#entry);
    };
    return h("input", { type: "checkbox", onchange });
  }

  async #post(verb, more) {
    const outcome = await post(`${this.#route}/${verb}`, { id: this.#entry.id, ...more });
    await this.#refresh();
    return outcome;
  }

  #servers() {
    return Object.entries(this.#entry.servers).map(([id, grants]) =>
      h(
        ".part-server",
        { role: "group", "aria-label": id },
        h("strong", id),
        h("small", Object.keys(grants).join(", ") || "No tool is granted"),
        button("Grant tools", () => {
          fill(this.#editor);
          this.#editGrants({ id, grants });
        }),
      ),
    );
  }

  async #setHooks(on) {
    const { id, parts } = this.#entry;
    const runs = whatRuns(usable(parts, "hook"));
    if (!on || (await confirm(`Let ${id} run these hooks?`, "Let them run", runs)))
      await this.#post("assign", { acceptHooks: on });
  }

  #editGrants(server) {
    if (this.#editor.firstChild) return fill(this.#editor);
    const saved = async ({ message }) => {
      await this.#refresh();
      fill(this.#editor);
      fill(this.#report, callout("success", message));
      this.#grant.focus();
    };
    editGrants(this.#editor, this.#route, server, saved);
  }

  async #update() {
    const { id, changed, hash, blocks: changes } = await this.#post("preview");
    if (!changed) fill(this.#report, callout("success", `${id} is up to date.`));
    else if (await confirm(`Update ${id}?`, "Update", blocks(changes))) {
      // The dialog has shown the hooks of the new version.
      const acceptHooks = this.#entry.hooks === "on";
      const { message } = await this.#post("update", { hash, acceptHooks });
      fill(this.#report, callout("success", message));
    }
  }

  async #uninstall() {
    const warning = h("p", "Its files and grants are deleted from the catalog.");
    if (await confirm(`Uninstall ${this.#entry.id}?`, "Uninstall", warning))
      await this.#post("remove", { uninstall: true });
  }
}

function standing({ kind, enabled, assigned, tools, grants, held, hooks }) {
  if (!enabled) return badge("Disabled");
  if (!assigned) return badge("Not assigned");
  if (held.length) return badge("Partly held", "warn");
  if (hooks === "off") return badge("Hooks are off", "warn");
  const idle = kind === "mcp" && tools.length && !Object.keys(grants).length;
  return idle ? badge("No tools granted", "warn") : badge("In use", "good");
}
