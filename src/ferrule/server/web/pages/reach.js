// What a local MCP server may read, write and connect to.

import { h } from "../lib/dom.js";
import { button, field, form, modal } from "../lib/widgets.js";

const KINDS = {
  read: ["Folders to read", "One on each line. It can already read the workspace."],
  write: ["Folders to write", "A dot is the workspace, and `~` is your home folder."],
  hosts: ["Hosts", "`HOST` or `HOST:PORT`, such as `*.example.org` or `localhost:5432`."],
};

/** `now` is missing before a server's first grant. `save` takes the fields of an assignment. */
export function editReach(id, now, save) {
  const granted = now?.granted ?? {};
  const lists = Object.keys(KINDS).map((kind) => {
    const box = h("textarea", { rows: 2, spellcheck: "false", autocapitalize: "off" });
    box.value = (granted[kind] ?? []).join("\n");
    return [kind, box];
  });
  const show = () => lists.forEach(([, box]) => (box.disabled = unconfined.checked));
  const unconfined = h("input", { type: "checkbox", checked: granted.unconfined, onchange: show });
  const lines = (box) => box.value.split("\n").flatMap((it) => it.trim() || []);

  async function submit() {
    const reach = Object.fromEntries(lists.map(([kind, box]) => [kind, lines(box)]));
    try {
      await save(unconfined.checked ? { unconfined: true } : { reach, confine: true });
    } catch (error) {
      throw new Error(error.message.replace(/^(The body is wrong|reach): | - at `.*`/g, ""));
    }
    dialog.close();
  }

  const content = form(
    "Save reach",
    submit,
    now && h("p", now.text),
    lists.map(([kind, box]) => field(KINDS[kind][0], box, KINDS[kind][1])),
    h("label.check", unconfined, "Unconfined: it runs with all of your rights"),
  );
  content.querySelector(".actions").prepend(button("Not now", () => dialog.close()));
  const dialog = modal(`Reach of ${id}`, content);
  show();
}
