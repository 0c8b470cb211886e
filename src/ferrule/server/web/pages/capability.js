// One entry of the catalog, and all that can be done to it.

import { post } from "../lib/api.js";
import { blocks } from "../lib/blocks.js";
import { fill, h } from "../lib/dom.js";
import { kept, patch } from "../lib/patch.js";
import { badge, button, callout, confirm, count, facts } from "../lib/widgets.js";
import { editGrants } from "./grants.js";
import { holds, partFacts, usable, whatRuns } from "./plugins.js";
import { editReach } from "./reach.js";
import {
  agreesToReachHolder,
  agreesToSwitch,
  agreesToUnassign,
  askToUninstall,
  grantsInWords,
  KINDS,
  layerSelect,
  otherProjects,
} from "./standing.js";
import { switches } from "./switches.js";
import { act, slowly } from "./work.js";

const BYTES_PER_TOKEN = 3.5;

export class CapabilityCard {
  element = h("article.card", { tabindex: -1 });
  #editor = h(".stack");
  #report = h(".report");
  #forMeAlone = h("input", { type: "checkbox" });
  #project;
  #route;
  #refresh;
  #entry;

  constructor(project, route, refresh) {
    [this.#project, this.#route, this.#refresh] = [project, route, refresh];
  }

  show(entry) {
    if (JSON.stringify(entry) === JSON.stringify(this.#entry)) return;
    this.#entry = entry;
    this.element.ariaLabel = entry.id;
    this.element.hidden = entry.hidden;
    this.#draw();
  }

  get #isLive() {
    return this.#entry.enabled && this.#entry.assigned;
  }

  #draw() {
    const { id, kind, source, description, parts } = this.#entry;
    patch(
      this.element,
      h("header.card-head", h(".name", h("h2", id), badge(KINDS[kind])), this.#badges()),
      description && h("p.clamp", description),
      this.#states(),
      this.#warnings().map((text) => callout("warning", text)),
      this.#facts(),
      kind === "plugin" && h("details.more", h("summary", "Parts"), facts(partFacts(parts))),
      this.#isLive &&
        switches(this.#entry, this.#forMeAlone, (...request) => this.#change(...request)),
      this.#servers(),
      kept(this.#editor),
      kept(this.#report),
      h(
        ".actions",
        kind === "mcp" && this.#isLive && this.#grantButton(id),
        this.#isLive && this.#reachButton(id),
        // Pasted JSON has no source to ask. It is changed by pasting it again.
        source.type !== "mcp-config" && this.#button("Check for update", () => this.#update()),
        this.#button("Uninstall", () => this.#uninstall(), "danger"),
      ),
    );
  }

  #badges() {
    const { hooks, outdated, status: label, tone, reach } = this.#entry;
    const loose = new Set(Object.values(reach).map((it) => it.confinement));
    loose.delete("confined");
    return h(
      ".badges",
      outdated && badge("Update available", "warn"),
      this.#isLive && hooks === "off" && label !== "Hooks are off" && badge("Hooks are off"),
      [...loose].map((it) => badge(it[0].toUpperCase() + it.slice(1), "warn")),
      badge(label, tone),
    );
  }

  #states() {
    const { enabled, assigned, hooks } = this.#entry;
    const box = (label, checked, change) => {
      const onchange = async ({ target }) => {
        const on = target.checked;
        await act(target.closest(".states"), this.#report, async () => {
          // A question has to name what is so now.
          await this.#refresh();
          await change(on);
        });
        this.#draw();
      };
      return h("label.check", h("input", { type: "checkbox", checked, onchange }), label);
    };
    return h(
      ".states",
      h(
        "label.check",
        h("input", { type: "checkbox", checked: true, disabled: true }),
        "Installed",
      ),
      box("Enabled", enabled, (on) => this.#setEnabled(on)),
      box("Assigned to this project", assigned, (on) => (on ? this.#assign() : this.#unassign())),
      hooks && this.#isLive && box("Hooks run", hooks === "on", (on) => this.#setHooks(on)),
      this.#isLive &&
        layerSelect(this.#entry.layer, ({ target }) =>
          this.#change(target, "assign", { layer: target.value }),
        ),
    );
  }

  #warnings() {
    const { id, held, shadowed_by, waits_for, layer, overrides } = this.#entry;
    return [
      shadowed_by &&
        `Shadowed by ${shadowed_by}, whose ${id} is used instead. Rename or remove that one.`,
      waits_for && `It is installed, and waits for ${waits_for}. Grant tools asks for that.`,
      overrides.length > 0 &&
        `The ${layer} layer's ${id} holds here, and not that of the ${overrides.join(" or ")} layer.`,
      held.length > 0 && `Changes are held: ${held.join(", ")}. Review them under Grant tools.`,
    ].filter(Boolean);
  }

  #facts() {
    const { kind, origin, tools, grants, parts, assigned, holder, prompt_bytes } = this.#entry;
    const cost = `About ${count(Math.ceil(prompt_bytes / BYTES_PER_TOKEN), "token")}`;
    const when = kind === "mcp" ? "once its tools are sent" : "when it is listed";
    const granted = grantsInWords(grants) || `None of its ${count(tools.length, "tool")}`;
    const others = otherProjects(this.#entry, this.#project).filter((it) => it !== holder);
    return facts([
      ["Source", origin],
      ["Holds", holds(parts)],
      ["Grants", kind === "mcp" && granted],
      ["Reach", this.#entry.reach[this.#entry.id]?.text],
      ["Prompt cost", prompt_bytes ? `${cost}, ${when}` : "None"],
      [
        "Assigned in",
        assigned &&
          holder !== this.#project.path &&
          (this.#entry.layer === "user" ? holder : `${holder}, around this project`),
      ],
      ["Other projects", others.join(", ")],
    ]);
  }

  #servers() {
    const servers = Object.entries(this.#isLive ? this.#entry.servers : {});
    const row = ([id, grants]) =>
      h(
        ".part-server",
        { key: id, role: "group", "aria-label": id },
        h(
          "div",
          h("strong", id),
          h("small", grantsInWords(grants) || "No tool is granted"),
          this.#entry.reach[id] && h("small", this.#entry.reach[id].text),
        ),
        this.#grantButton(id),
        this.#button("Change reach", () => this.#editReach(id)),
      );
    const granted = servers.filter(([, grants]) => Object.keys(grants).length).length;
    const summary = h("summary", `Servers (${granted} of ${servers.length} granted)`);
    return servers.length > 0 && h("details.more", { key: "servers" }, summary, servers.map(row));
  }

  #button(label, action, look) {
    const element = button(label, ({ target }) => act(target, this.#report, action), look);
    element.setAttribute("key", label);
    return element;
  }

  #grantButton(id) {
    return this.#button("Grant tools", () => this.#editGrants(id));
  }

  #reachButton(id) {
    return this.#entry.reach[id] && this.#button("Change reach", () => this.#editReach(id));
  }

  async #editReach(id) {
    await this.#refresh();
    if (!(await this.#mayReachHolder())) return;
    let shown = this.#entry.reach[id];
    editReach(id, shown, async (change) => {
      await this.#refresh();
      const [before, now] = [shown, (shown = this.#entry.reach[id])];
      if (now && JSON.stringify(now.granted) !== JSON.stringify(before?.granted))
        throw new Error(`Its reach was changed elsewhere. ${now.text} Save again to replace that.`);
      const { message } = await this.#slowly("Saving…", "assign", { id, ...change });
      this.#report.append(callout("success", message));
    });
  }

  async #post(verb, more) {
    const outcome = await post(`${this.#route}/${verb}`, { id: this.#entry.id, ...more });
    await this.#refresh();
    return outcome;
  }

  async #change(control, verb, body) {
    await act(control, this.#report, async () => {
      const { message } = await this.#post(verb, body);
      this.#report.append(callout("success", message));
    });
    this.#draw();
  }

  /** For a change that shows by itself, but for what it did to the lockfile. */
  #tellIfLocked({ message }) {
    if (message.includes("lockfile")) this.#report.append(callout("info", message));
  }

  async #slowly(label, verb, more) {
    const body = { id: this.#entry.id, ...more };
    const result = await slowly(this.#report, label, `${this.#route}/${verb}`, { body });
    await this.#refresh();
    return result;
  }

  #mayReachHolder() {
    return agreesToReachHolder(this.#entry, this.#project);
  }

  async #setEnabled(on) {
    if (await agreesToSwitch([this.#entry], this.#project, on))
      await this.#post(on ? "enable" : "disable");
  }

  async #assign() {
    const wakes = () => agreesToSwitch([this.#entry], this.#project, true);
    if (!((await this.#mayReachHolder()) && (await wakes()))) return;
    const reach = this.#entry.reach_if_assigned;
    if (reach && !(await confirm(`Assign ${this.#entry.id}?`, "Assign", h("p", reach)))) return;
    const outcome = await this.#slowly("Assigning…", "assign", { activate: true });
    const { id, tools, grants } = outcome;
    this.#tellIfLocked(outcome);
    if (tools.length && !Object.keys(grants).length) await this.#openEditor(id);
  }

  async #unassign() {
    if (!((await this.#mayReachHolder()) && (await agreesToUnassign(this.#entry)))) return;
    this.#tellIfLocked(await this.#post("remove"));
    fill(this.#editor);
  }

  async #setHooks(on) {
    const { id, parts, assigned } = this.#entry;
    const runs = whatRuns(usable(parts, "hook"));
    if (!assigned || !(await this.#mayReachHolder())) return;
    if (!on || (await confirm(`Let ${id} run these hooks?`, "Let them run", runs)))
      await this.#slowly("Saving…", "assign", { acceptHooks: on });
  }

  async #editGrants(id) {
    if (await this.#mayReachHolder()) await this.#openEditor(id);
  }

  async #openEditor(id) {
    const from = document.activeElement;
    const opening = editGrants(this.#editor, this.#report, this.#route, id, async () => {
      await this.#refresh();
      (from.isConnected ? from : this.element).focus();
    });
    // Below a long list of servers, both would be out of sight.
    this.#report.scrollIntoView({ block: "nearest" });
    await opening;
    if (document.activeElement === from) this.#editor.querySelector("select")?.focus();
  }

  async #update() {
    const { id, changed, hash, blocks: changes } = await this.#slowly("Checking…", "preview");
    if (!changed) return this.#report.append(callout("success", `${id} is up to date.`));
    const acceptHooks = this.#entry.hooks === "on";
    const hooks = acceptHooks && callout("warning", "Its hooks stay on, as they are shown here.");
    if (!(await confirm(`Update ${id}?`, "Update", hooks, blocks(changes)))) return;
    if (!(await this.#mayReachHolder())) return;
    const { message } = await this.#slowly("Updating…", "update", { hash, acceptHooks });
    this.#report.append(callout("success", message));
  }

  async #uninstall() {
    const request = await askToUninstall(this.#entry);
    if (!request || !(await this.#mayReachHolder())) return;
    // The card stays only if another project has another version, and then this says so.
    this.#report.append(callout("success", (await this.#post("remove", request)).message));
  }
}
