// Checking a source, and then installing what was found.

import { get, path } from "../lib/api.js";
import { blocks } from "../lib/blocks.js";
import { fill, h } from "../lib/dom.js";
import { href } from "../lib/routes.js";
import { button, callout, count } from "../lib/widgets.js";
import { finding, foldedFinding } from "./findings.js";
import { editGrants } from "./grants.js";
import { chooser, usable, whatRuns } from "./plugins.js";
import { agreesToSwitch, layerSelect } from "./standing.js";
import { act, failure, plainly, slowly } from "./work.js";

const MOST_UNFOLDED = 3;

export class Review {
  #title = h("h2", "Findings");
  #report = h(".report");
  #body = h(".stack");
  element = h(
    "section.card",
    { tabindex: -1, "aria-label": "Findings" },
    this.#title,
    this.#report,
    this.#body,
  );
  /** Whether an install is under way or done, so that the card has to stay. */
  installs = false;
  #dropped = new AbortController();
  #project;
  #route;
  #signal;

  /** Leaving the page, which `signal` tells, ends a check. An install goes on. */
  constructor(project, signal) {
    this.#project = project;
    this.#route = path`/projects/${project.id}/capabilities`;
    this.#signal = AbortSignal.any([signal, this.#dropped.signal]);
  }

  drop() {
    this.#dropped.abort();
    this.element.remove();
  }

  /** `describe` gives the descriptor. It gets a function for asking a slow route on the way. */
  async check(describe, choice) {
    const signal = this.#signal;
    const ask = (route, body) => slowly(this.#report, "Checking…", route, { body, signal });
    const back = choice && button("Change the choice", () => this.#show(choice));
    let descriptor;
    this.#show();
    try {
      descriptor = await describe(ask);
      const found = [await ask(`${this.#route}/inspect`, descriptor)].flat();
      fill(this.#body, this.#offer(descriptor, found, back));
    } catch (error) {
      if (error.options) fill(this.#body, this.#choice(descriptor, error.options));
      else fill(this.#body, failure(error), back && h(".actions", back));
    }
    this.element.scrollIntoView({ block: "start" });
  }

  #show(...content) {
    fill(this.#report);
    fill(this.#body, content);
    this.element.focus();
  }

  #choice(descriptor, options) {
    const choice = chooser(options, (only) => this.check(() => ({ ...descriptor, only }), choice));
    return choice;
  }

  #offer(descriptor, found, back) {
    const report = h(".report");
    const hooked = found.filter((it) => usable(it.parts, "hook").length > 0);
    const boxes = new Map(hooked.map(({ id }) => [id, h("input", { type: "checkbox" })]));
    const consent = ({ id, parts }) =>
      h(
        ".consent",
        h("label.check", boxes.get(id), `Let the hooks of ${id} run`),
        whatRuns(usable(parts, "hook")),
      );
    const layer = layerSelect("team");
    const replaced = found.filter((it) => it.replaces.length > 0).length;
    const install = (activate) => () =>
      act(actions, report, () =>
        this.#install(report, {
          ...descriptor,
          // With its hash, a source that changes after the check is refused.
          hash: Object.fromEntries(found.map((it) => [it.id, it.hash])),
          activate,
          layer: layer.querySelector("select").value,
          replace: replaced > 0,
          acceptHooks: [...boxes.keys()].filter((id) => boxes.get(id).checked),
        }),
      );
    const replacesAll = replaced === found.length;
    const otherId = h("input", { value: `${found[0].id}-2`, "aria-label": "Id for this one" });
    const keepBoth = () => this.check(() => ({ ...descriptor, id: otherId.value.trim() }));
    const actions = h(
      ".actions",
      button(replacesAll ? "Replace" : "Install and enable", install(true), "primary"),
      !replacesAll && button("Install only", install(false)),
      replacesAll && found.length === 1 && [button("Keep both, as", keepBoth), otherId],
      back,
    );
    const notes = [
      found.some((it) => it.kind === "mcp") &&
        "Installing starts a server once, to list its tools.",
      !replacesAll && "Install only leaves it disabled, and assigned to no project.",
    ];
    return [
      found.length > MOST_UNFOLDED ? h("div", found.map(foldedFinding)) : found.map(finding),
      hooked.map(consent),
      layer,
      report,
      actions,
      h("small", notes.filter(Boolean).join(" ")),
    ];
  }

  async #install(report, body) {
    this.installs = true;
    try {
      const known = (await get(this.#route)).filter((it) => Object.hasOwn(body.hash, it.id));
      if (body.activate && !(await agreesToSwitch(known, this.#project, true))) {
        this.installs = false;
        return;
      }
      const outcomes = await slowly(report, "Installing…", `${this.#route}/install`, { body });
      this.#showOutcomes([outcomes].flat(), [...report.childNodes]);
    } catch (error) {
      this.installs = false;
      throw error;
    }
  }

  #showOutcomes(outcomes, warnings) {
    const isQuiet = (it) => !(it.failed || it.kind === "mcp" || it.hooks === "off");
    const quiet = outcomes.length > MOST_UNFOLDED ? outcomes.filter(isQuiet) : [];
    const hadFocus = this.element.contains(document.activeElement);
    fill(this.#title, "Installed");
    fill(this.#report, warnings);
    fill(
      this.#body,
      quiet.length > 0 && callout("success", together(quiet)),
      outcomes.filter((it) => !quiet.includes(it)).map((it) => this.#outcome(it)),
      h(
        ".onwards",
        h("a", { href: href(this.#project.id, "capabilities") }, "See all skills and tools"),
        h("a", { href: href(this.#project.id, "chat") }, "Start a chat"),
      ),
    );
    // Whoever has gone on typing elsewhere is left there.
    if (hadFocus) this.element.focus();
  }

  #outcome({ id, failed, enabled, assigned, tools, grants, message, screenshot }) {
    if (failed) return callout("error", plainly(message));
    if (!(enabled && assigned && tools.length) || Object.keys(grants).length)
      return [callout("success", message), screenshot && blocks([screenshot])];
    const [editor, report] = [h(".stack"), h(".report")];
    const said = callout("success", `${id} is installed.`);
    act(editor, report, () => editGrants(editor, report, this.#route, id));
    return [said, editor, report];
  }
}

function together(outcomes) {
  const kinds = Map.groupBy(outcomes, (it) => it.kind);
  const what = [...kinds].map(([kind, them]) => count(them.length, kind)).join(" and ");
  return [
    `Installed ${what}.`,
    outcomes.some((it) => !it.assigned) && "To use one here, tick Assigned under Skills & tools.",
    outcomes.some((it) => usable(it.parts, "server").length) &&
      "A plugin's server starts when you grant its tools, under Skills & tools.",
  ]
    .filter(Boolean)
    .join(" ");
}
