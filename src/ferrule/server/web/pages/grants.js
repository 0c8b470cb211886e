// Which of a server's tools a project may use, and at which gate.

import { path } from "../lib/api.js";
import { blocks } from "../lib/blocks.js";
import { fill, h } from "../lib/dom.js";
import { badge, button, callout, confirm, form } from "../lib/widgets.js";
import { act, plainly, slowly } from "./work.js";

const PERMISSIONS = { "": "Not granted", read: "Read", write: "Write", exec: "Exec", ask: "Ask" };
const GATES =
  "Read, write and exec are gates 0, 1 and 2: a session with a lower gate does not get the tool. Ask is exec, with a question at each call.";

/**
 * Asks the server for its tools, and fills `place` with the editor. `route` leads to the project's
 * capabilities, `report` shows progress and outcomes, and `closed` is called once the editor goes.
 */
export async function editGrants(place, report, route, id, closed = () => {}) {
  const asking = "Asking the server for its tools…";
  const answers = new Map();
  const offer = await slowly(report, asking, route + path`/${id}/tools`, { answers });
  const { tools, details, held, digest, granted, safe } = offer;
  if (!Object.keys(tools).length) return report.append(callout("info", `${id} offers no tools.`));
  const selects = new Map(Object.keys(tools).map((name) => [name, select(name, granted[name])]));

  function chooseUsual() {
    for (const [name, it] of selects)
      it.value = !safe.length || safe.includes(name) ? it.value || "exec" : "";
  }

  async function close(...said) {
    await closed();
    fill(place);
    report.append(...said);
  }

  async function save(shown) {
    const chosen = [...selects].filter(([, it]) => it.value);
    const allowTools = Object.fromEntries(chosen.map(([name, it]) => [name, it.value]));
    const body = { id, allowTools, digest, granted: shown };
    try {
      const { message } = await slowly(report, "Saving…", `${route}/assign`, { body, answers });
      await close(callout("success", message));
    } catch (error) {
      if (error.code === "grants_changed") {
        if (await agreesToOverwrite(id, error)) await save();
      } else if (error.code === "tools_changed") {
        await editGrants(place, report, route, id, closed);
        place.prepend(callout("error", `${id} has changed its tools, so nothing was saved.`));
      } else throw error;
    }
  }

  const row = ([name, it]) => {
    const risky = safe.length > 0 && !safe.includes(name) && badge("Not in the safe set", "warn");
    return h(".grant", h(".name", h("strong", name), risky), h("small", tools[name]), it);
  };
  const editor = form(
    "Save grants",
    () => act(editor, report, () => save(granted)),
    h("h3", `Tools of ${id}`),
    held.length > 0 && [
      callout("warning", "The server has changed. Saving approves this:"),
      blocks(held),
    ],
    [...selects].map(row),
    h("details.more", h("summary", "All that the model will read"), blocks(details)),
    h("small", GATES),
  );
  editor.classList.add("grants");
  editor.lastChild.append(
    button(safe.length ? "Choose the safe set" : "Choose all", chooseUsual),
    button("Cancel", () => close()),
  );
  if (safe.length && !Object.keys(granted).length) chooseUsual();
  fill(place, editor);
}

const agreesToOverwrite = (id, error) =>
  confirm(
    `${id} has changed since you opened this`,
    "Save anyway",
    h("p", plainly(error.message)),
    h("p", "Saving leaves it assigned here, with exactly the tools that you chose."),
  );

function select(name, granted) {
  const option = ([value, label]) => h("option", { value, selected: granted === value }, label);
  return h("select", { "aria-label": name }, Object.entries(PERMISSIONS).map(option));
}
