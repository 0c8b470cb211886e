// Checking a source, and then installing what was found.

import { path, stream } from "../lib/api.js";
import { blocks } from "../lib/blocks.js";
import { fill, h } from "../lib/dom.js";
import { href } from "../lib/routes.js";
import {
  attempt,
  badge,
  button,
  callout,
  count,
  facts,
  loading,
  progress,
} from "../lib/widgets.js";
import { KINDS } from "./capabilities.js";
import { editGrants } from "./grants.js";
import { chooser, partFacts, usable } from "./plugins.js";

const MOST_NAMED = 20;

/** Fills `place` with the findings. A collection first gets a choice. */
export async function review(place, project, makeDescriptor) {
  const route = path`/projects/${project.id}/capabilities`;
  const [body, notices] = [h(".stack", loading("Checking…")), h(".stack")];
  const title = h("h2", "Findings");
  const card = h("section.card", { tabindex: -1, "aria-label": "Findings" }, title, notices, body);
  const reveal = () => card.scrollIntoView({ block: "start" });
  fill(place, card);
  card.focus();

  async function slowly(verb, descriptor, shown) {
    for await (const report of await stream(`${route}/${verb}`, { body: descriptor })) {
      if (report.type === "result") return [report.result].flat();
      if (report.type === "error")
        throw Object.assign(new Error(report.error), { options: report.options });
      if (report.type === "notice") notices.append(callout("warning", report.text));
      else if (!report.finished) fill(shown, progress(report));
    }
    throw new Error("The daemon went away before it had finished.");
  }

  function offer(descriptor, found) {
    const report = h(".report");
    // With its hash, a source that changes after the check is refused.
    const hash = Object.fromEntries(found.map((it) => [it.id, it.hash]));
    const hooked = found.filter((it) => usable(it.parts, "hook").length > 0);
    const boxes = new Map(hooked.map(({ id }) => [id, h("input", { type: "checkbox" })]));
    const consent = ({ id }) =>
      boxes.has(id) && h("label.check", boxes.get(id), `Let the hooks of ${id} run`);
    const install = (activate) => () =>
      attempt(actions, report, async () => {
        fill(notices);
        const acceptHooks = [...boxes.keys()].filter((id) => boxes.get(id).checked);
        const wanted = { ...descriptor, hash, activate, acceptHooks };
        const outcomes = await slowly("install", wanted, report);
        fill(title, "Installed");
        fill(
          body,
          outcomes.map((it) => outcome(it, route)),
          onwards(project),
        );
        card.focus();
        reveal();
      });
    const actions = h(
      ".actions",
      button("Install and enable", install(true), "primary"),
      button("Install only", install(false)),
    );
    const starts = found.some((it) => it.kind === "mcp")
      ? "Installing starts a server once, to list its tools. "
      : "";
    const note = h(
      "small",
      `${starts}Install only leaves it disabled, and assigned to no project.`,
    );
    return [found.map((it) => [finding(it), consent(it)]), report, actions, note];
  }

  let descriptor;
  try {
    descriptor = await makeDescriptor();
    fill(body, offer(descriptor, await slowly("inspect", descriptor, body)));
  } catch (error) {
    const chosen = (only) => review(place, project, () => ({ ...descriptor, only }));
    fill(body, error.options ? chooser(error.options, chosen) : callout("error", error.message));
  }
  reveal();
}

function finding({
  id,
  kind,
  source,
  hash,
  description,
  license,
  files,
  size,
  scripts,
  runs,
  variables,
  warnings,
  content,
  parts,
}) {
  const rest = (names) =>
    names.length > MOST_NAMED ? ` and ${names.length - MOST_NAMED} more` : "";
  const some = (names) => names.slice(0, MOST_NAMED).join(", ") + rest(names);
  return [
    h(".name", h("h3", id), badge(KINDS[kind])),
    description && h("p", description),
    warnings.map((text) => callout("warning", text)),
    facts([
      ["Pinned to", source.commit ?? source.version],
      ["Runs", runs && h("code", runs)],
      ["Reads", variables.join(", ")],
      ["Licence", license || "None stated"],
      ["Size", size > 0 && count(size, "byte")],
      ["Files", kind === "plugin" ? count(files.length, "file") : some(files)],
      ["Scripts", kind !== "mcp" && (some(scripts) || "None")],
      ["Hash", h("small", hash)],
    ]),
    parts.length > 0 && partFacts(parts),
    content &&
      h(
        "details.more",
        h("summary", "Its instructions"),
        blocks([{ type: "text", text: content }]),
      ),
  ];
}

function outcome(result, route) {
  const { id, kind, enabled, assigned, grants, message, screenshot } = result;
  const [said, editor] = [h(".report"), h(".stack")];
  const saved = (it) => {
    fill(editor);
    fill(said, callout("success", it.message));
  };
  if (result.failed) {
    fill(said, callout("error", message));
  } else if (kind === "mcp" && enabled && assigned && !Object.keys(grants).length) {
    fill(said, callout("info", `${id} is installed. Choose the tools that this project may use.`));
    editGrants(editor, route, result, saved);
  } else if (kind === "plugin" && assigned) {
    const waiting = [
      result.hooks === "off" && "Its hooks are off.",
      usable(result.parts, "server").length > 0 && "Grant its servers' tools under Skills & tools.",
    ];
    const text = [`Installed the plugin ${id}.`, ...waiting.filter(Boolean)].join(" ");
    fill(said, callout("success", text));
  } else {
    fill(
      said,
      callout(
        "success",
        assigned ? message : `${id} is installed. Enable and assign it under Skills & tools.`,
      ),
    );
  }
  return [said, screenshot && blocks([screenshot]), editor];
}

const onwards = (project) =>
  h(
    ".onwards",
    h("a", { href: href(project.id, "capabilities") }, "See all skills and tools"),
    h("a", { href: href(project.id, "chat") }, "Start a chat"),
  );
