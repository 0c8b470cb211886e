// Dialogs about what a session has done: its changes, and where to rewind to.

import { blocks } from "../lib/blocks.js";
import { h } from "../lib/dom.js";
import { button, empty, load, sheet, withCode } from "../lib/widgets.js";

const PARTS = [
  ["Only the chat", " chat"],
  ["Only the files", " files"],
  ["Rewind both", "", "primary"],
];

/** A report reads as words, between the diffs. */
const changes = (list) =>
  list.map((block) =>
    block.type === "text" ? h("p.words", withCode(block.text)) : blocks([block]),
  );

export function showChanges(link) {
  const place = h(".stack");
  sheet("Changes in this chat", place);
  load(place, async () => changes(await link.get("/diff")));
}

/** `run(line)` sends the command that was chosen. */
export async function pickRewind(link, run) {
  const place = h(".stack");
  const dialog = sheet("Rewind to just before a prompt", place);
  const rewind = (words) => {
    dialog.close();
    run(`/rewind ${words}`);
  };
  await load(place, async () => {
    const prompts = await link.get("/prompts");
    if (prompts.length) return picker(prompts, link, rewind);
    return empty("rewind", "Nothing to rewind to", "This chat has no prompt yet.");
  });
  place.querySelector(":checked")?.focus();
}

function picker(prompts, link, rewind) {
  let chosen;
  const preview = h("section.stack.preview", { "aria-label": "Preview" });
  function choose(id) {
    chosen = id;
    load(preview, async () => changes(await link.get(`/rewind?prompt=${encodeURIComponent(id)}`)));
  }
  const row = ({ id, back, text }) =>
    h(
      "label.pick",
      h("input", {
        type: "radio",
        name: "back",
        checked: back === 1,
        onchange: () => choose(id),
      }),
      h("span.clamp", text.slice(0, 500) || "(an image)"),
    );
  choose(prompts[0].id);
  const actions = PARTS.map(([label, part, look]) =>
    button(label, () => rewind(chosen + part), look),
  );
  const list = h(".picks", { role: "radiogroup", "aria-label": "Prompts" }, prompts.map(row));
  return [h(".rewind", list, preview), h(".actions", actions)];
}
