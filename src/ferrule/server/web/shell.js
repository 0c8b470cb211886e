// The frame around every page: the project, the pages and the recent chats.

import { get, path } from "./lib/api.js";
import { fill, h, icon } from "./lib/dom.js";
import { folderName, go, here, href } from "./lib/routes.js";
import { ago, button, spinner } from "./lib/widgets.js";

const CHATS_AT_FIRST = 30;

const brand = () =>
  h("a.brand", { href: href("projects") }, h("img", { src: "/web/icon.svg", alt: "" }), "Ferrule");

export class Shell {
  main = h("main", { tabindex: -1 });
  #side = h("nav.side", { "aria-label": "Main" }, brand());
  #where = h("span.where");
  #chats = h(".chats");
  #menu = h(
    "button.button.quiet",
    { "aria-label": "Menu", "aria-expanded": "false", onclick: () => this.#toggle() },
    icon("menu"),
  );
  element = h(
    ".shell",
    { onkeydown: (event) => event.key === "Escape" && this.#toggle(false) },
    h("header.top", this.#menu, brand(), this.#where),
    this.#side,
    h(".scrim", { onclick: () => this.#toggle(false) }),
    this.main,
  );
  #lastChat = new Map();
  #pages;
  #project;
  #signal;

  constructor(pages) {
    this.#pages = pages;
    this.#side.addEventListener(
      "click",
      (event) => event.target.closest("a") && this.#toggle(false),
    );
  }

  show(projects, project, page, signal) {
    if (project?.id !== this.#project?.id) fill(this.#chats);
    [this.#project, this.#signal] = [project, signal];
    if (page === "chat") this.#lastChat.set(project.id, here().session);
    const link = (target, picture, title, current) =>
      h("a.link", { href: target, "aria-current": current && "page" }, icon(picture), title);
    const pages = Object.entries(project ? this.#pages : {}).map(([name, { picture, title }]) =>
      link(
        href(project.id, name, name === "chat" && this.#lastChat.get(project.id)),
        picture,
        title,
        name === page,
      ),
    );
    const all = link(href("projects"), "folder", "Projects", !page);
    fill(this.#side, brand(), project && this.#picker(projects, page), pages, all, this.#chats);
    fill(this.#where, project && folderName(project.path));
    this.#toggle(false);
    this.refreshChats();
  }

  async refreshChats(most = CHATS_AT_FIRST) {
    const project = this.#project;
    if (!project) return;
    if (here().page === "chat") this.#lastChat.set(project.id, here().session);
    // The page itself reports a daemon that is away.
    const all = await get(path`/projects/${project.id}/sessions`, this.#signal).catch(() => null);
    if (!all) return;
    const chats = all.filter((it) => it.source === "user" && (it.title || it.busy));
    const link = ({ id, title, busy, updated }) =>
      h(
        "a.link.chat-link",
        { href: href(project.id, "chat", id), "aria-current": id === here().session && "true" },
        h("span", title || "New chat"),
        busy ? spinner() : h("small", ago(updated)),
      );
    fill(
      this.#chats,
      h(
        ".chats-head",
        h("h2", "Recent chats"),
        button([icon("plus"), "New chat"], () => go(project.id, "chat"), "quiet"),
      ),
      chats.length ? chats.slice(0, most).map(link) : h("p.muted", "None yet."),
      chats.length > most && button("Show all", () => this.refreshChats(Infinity), "quiet"),
    );
  }

  #picker(projects, page) {
    const names = projects.map((it) => folderName(it.path));
    const options = projects.map(({ id, path }, index) => {
      const unique = names.indexOf(names[index]) === names.lastIndexOf(names[index]);
      return h(
        "option",
        { value: id, selected: id === this.#project.id },
        unique ? names[index] : path,
      );
    });
    const onchange = (event) => go(event.target.value, page ?? "chat");
    return h("select", { "aria-label": "Project", title: this.#project.path, onchange }, options);
  }

  #toggle(open) {
    this.#menu.ariaExpanded = this.element.classList.toggle("open", open);
  }
}
