// The sidebar's list of a project's chats, with what each is doing.

import { get, path, post } from "./lib/api.js";
import { h } from "./lib/dom.js";
import { poll } from "./lib/live.js";
import { patch } from "./lib/patch.js";
import { go, here, href } from "./lib/routes.js";
import { ago, askFor, badge, button, iconButton, spinner } from "./lib/widgets.js";
import { searchChats } from "./search.js";

const AT_FIRST = 30;

export class RecentChats {
  element = h(".chats");
  #lastOpened = new Map();
  #project;
  #signal;
  #most = AT_FIRST;
  #requests = 0;

  /** The chat that the user was last in, in this project. */
  get lastOpened() {
    return this.#lastOpened.get(this.#project.id);
  }

  show(project, signal) {
    const isSame = project?.id === this.#project?.id;
    if (isSame && signal === this.#signal) return;
    if (!isSame) {
      patch(this.element);
      this.#most = AT_FIRST;
    }
    [this.#project, this.#signal] = [project, signal];
    if (!project) return;
    this.refresh();
    // The list reads every journal, so it is asked for only when an open session has changed.
    poll("/sessions", () => this.refresh(), signal);
    addEventListener("renamed", () => this.refresh(), { signal });
  }

  async refresh() {
    const [project, mine] = [this.#project, ++this.#requests];
    if (!project) return;
    if (here().page === "chat") this.#lastOpened.set(project.id, here().session);
    const all = await get(path`/projects/${project.id}/sessions`, this.#signal).catch(() => null);
    if (all && mine === this.#requests) this.#draw(all.filter(isChat));
  }

  #draw(chats) {
    const project = this.#project;
    const link = ({ id, title, busy, asking, updated }) =>
      h(
        "a.link.chat-link",
        {
          key: id,
          href: href(project.id, "chat", id),
          "aria-current": id === here().session && "true",
        },
        h("span", title || "New chat"),
        asking ? badge("Asks", "warn") : busy ? spinner() : h("small", ago(updated)),
      );
    const showAll = () => {
      this.#most = Infinity;
      this.#draw(chats);
      this.element.querySelectorAll("a")[AT_FIRST].focus();
    };
    patch(
      this.element,
      h(
        ".chats-head",
        h("h2", "Recent chats"),
        iconButton("search", "Search chats", () => searchChats(project)),
        iconButton("fork", "Start a chat in a worktree", () => startInWorktree(project)),
        iconButton("plus", "New chat", () => go(project.id, "chat")),
      ),
      chats.length ? chats.slice(0, this.#most).map(link) : h("p.muted", "None yet."),
      chats.length > this.#most && button("Show all", showAll, "quiet"),
    );
  }
}

function startInWorktree(project) {
  const hint = "It gets a folder and a branch of its own, with this project's skills and servers.";
  askFor("New chat in a worktree", { label: "Name", hint, submit: "Start" }, async (name) => {
    const made = await post(path`/projects/${project.id}/worktrees`, { name });
    go(made.project.id, "chat");
  });
}

const isChat = ({ source, title, busy }) => source === "user" && (title || busy);
