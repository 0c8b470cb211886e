// The keys that are stored for MCP servers. The daemon never gives a value back.

import { path, post } from "../lib/api.js";
import { h, icon } from "../lib/dom.js";
import { watch } from "../lib/live.js";
import { patch } from "../lib/patch.js";
import { here } from "../lib/routes.js";
import {
  attempt,
  badge,
  button,
  confirm,
  empty,
  field,
  form,
  iconButton,
  modal,
  page,
  textInput,
} from "../lib/widgets.js";

const LEAD =
  "Keys are stored for you alone, for all your projects. Only approved servers whose entries name a key get it.";
const NONE = "A server's entry names a key as `${NAME}`. Store it here, and export nothing.";
const REMOVAL = "Servers that need it will not start until you store it again.";
const STATES = {
  stored: ["Stored", "good"],
  command: ["From a command", "good"],
  missing: ["Missing", "bad"],
};

const routeOf = (project) => path`/projects/${project}/secrets`;
const secretInput = (attributes) =>
  textInput({ type: "password", autocomplete: "new-password", ...attributes });

export async function keysPage({ project, signal }) {
  const route = routeOf(project.id);
  const [list, report] = [h(".stack", { tabindex: -1 }), h(".report")];
  const refresh = watch(route, show, signal);

  function card({ name, state, servers, overridden }) {
    const remove = (event) =>
      attempt(event.currentTarget, report, async () => {
        if (!(await confirm(`Remove ${name}?`, "Remove", h("p", REMOVAL)))) return;
        await post(route + path`/${name}/remove`);
        await refresh();
        list.focus();
      });
    const about = [
      servers.length ? `Named by ${servers.join(", ")}.` : "No server of this project names it.",
      overridden && "The daemon has a variable of this name, which is used in its place.",
    ];
    return h(
      ".card.key",
      { key: name },
      icon("key"),
      h(
        "div",
        h(".name", h("strong", name), badge(...STATES[state])),
        h("small", about.filter(Boolean).join(" ")),
      ),
      state === "missing"
        ? button("Store", () => editKey(route, name, refresh))
        : [
            iconButton("pencil", `Change ${name}`, () => editKey(route, name, refresh)),
            iconButton("trash", `Remove ${name}`, remove),
          ],
    );
  }

  function show(all) {
    patch(list, all.length ? all.map(card) : h(".card", empty("key", "No keys yet", NONE)));
  }

  await refresh();
  const add = button("Add a key", () => editKey(route, "", refresh), "primary");
  return page("Keys", LEAD, add, report, list);
}

function editKey(route, known, saved) {
  const name = textInput({ required: true, placeholder: "GITHUB_TOKEN", value: known });
  const [value, command] = [secretInput(), textInput({ placeholder: "op read op://vault/item" })];
  const store = async () => {
    await post(route, { name: name.value.trim(), value: value.value, command: command.value });
    await saved();
    dialog.close();
  };
  const dialog = storing(
    known ? `Store ${known}` : "Add a key",
    store,
    !known && field("Name", name),
    field("Value", value),
    field("Or a command that prints it", command, "It runs each time that a server starts."),
  );
}

/** Asks for the keys that an install lacks. Resolves to whether they were stored. */
export function askForKeys(server, names) {
  const route = routeOf(here().project);
  const inputs = names.map(() => secretInput({ required: true }));
  const store = async () => {
    for (const [index, name] of names.entries())
      await post(route, { name, value: inputs[index].value });
    dialog.close("stored");
  };
  const dialog = storing(
    `${server} needs ${names.length > 1 ? "keys" : "a key"}`,
    store,
    h("p.muted", LEAD),
    names.map((name, index) => field(name, inputs[index])),
  );
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "stored")),
  );
}

function storing(title, store, ...fields) {
  const content = form("Store", store, fields);
  content.querySelector(".actions").prepend(button("Not now", () => dialog.close()));
  const dialog = modal(title, content);
  return dialog;
}
