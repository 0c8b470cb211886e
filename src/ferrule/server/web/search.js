// Dialogs that find a chat by what was said in it, and name one.

import { get, path, post } from "./lib/api.js";
import { h } from "./lib/dom.js";
import { patch } from "./lib/patch.js";
import { href } from "./lib/routes.js";
import {
  ago,
  arrowsAmong,
  askFor,
  badge,
  callout,
  iconButton,
  loading,
  sheet,
  textInput,
} from "./lib/widgets.js";

const PAUSE_MS = 200;
const MOST = 100;

export function searchChats(project) {
  let [timer, asking] = [];
  const list = h(".picks", loading());

  async function search() {
    asking?.abort();
    const { signal } = (asking = new AbortController());
    const route = path`/projects/${project.id}/sessions?q=${input.value.toWellFormed()}`;
    const found = await get(route, signal).then(rows, (error) => callout("error", error.message));
    if (signal.aborted) return;
    patch(list, found);
    list.ariaBusy = null;
  }

  function rows(all) {
    const chats = all.filter(({ title }) => title);
    const more = chats.length - MOST;
    return [
      chats.length ? chats.slice(0, MOST).map(row) : h("p.muted", "No chat has these words."),
      more > 0 && h("p.muted", `And ${more} older ones. More words narrow the list.`),
    ];
  }

  const row = ({ id, title, excerpt, updated, source }) =>
    h(
      ".found",
      { key: id },
      h(
        "a.pick",
        { href: href(project.id, "chat", id), onclick: () => dialog.close() },
        h("div", h("span", title), excerpt !== title && h("small", excerpt)),
        source !== "user" && badge("Job"),
        h("small", ago(updated)),
      ),
      iconButton("pencil", `Rename ${title}`, () => renameChat(id, title, search)),
    );

  const input = textInput({
    autofocus: true,
    maxlength: 300,
    placeholder: "A name, or words that were said",
    "aria-label": "Words",
    oninput: () => {
      list.ariaBusy = "true";
      asking.abort();
      clearTimeout(timer);
      timer = setTimeout(search, PAUSE_MS);
    },
    onkeydown: ({ key }) => key === "Enter" && !list.ariaBusy && list.querySelector("a")?.click(),
  });
  const content = h(".stack", { onkeydown: arrowsAmong("input, a") }, input, list);
  const dialog = sheet("Search chats", content);
  dialog.classList.add("search");
  search();
}

export function renameChat(id, value, renamed) {
  const line = { label: "Name", submit: "Rename", value, maxlength: 80 };
  askFor("Rename this chat", line, async (title) => {
    await post(path`/sessions/${id}/rename`, { title });
    dispatchEvent(new Event("renamed"));
    renamed?.();
  });
}
