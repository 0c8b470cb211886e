// One session: it sends operations, and follows the events through reloads and restarts.

import { follow, get, path, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { folderName, go, here, href } from "../lib/routes.js";
import { button, callout, count, empty } from "../lib/widgets.js";
import { Composer } from "./composer.js";
import { Transcript } from "./transcript.js";

const RETRY_MS = 1000;
const NEAR_END_PX = 80;

/** Holds the settings that `/new` hands to the next chat. */
const keptKey = (project) => `ferrule.settings.${project.id}`;
const pause = () => new Promise((resolve) => setTimeout(resolve, RETRY_MS));

export async function chatPage(visit) {
  const chat = new Chat(visit);
  const { session } = here();
  if (!session) return chat.element;
  const state = await get(path`/sessions/${session}`, visit.signal);
  // A link may pair a session with another project than the one that it works in.
  const home = visit.projects.find((it) => it.path === state.workspace) ?? visit.project;
  if (home === visit.project) chat.attach(state);
  else location.replace(href(home.id, "chat", session));
  return chat.element;
}

class Chat {
  #visit;
  #state = null;
  #opening = null;
  #following = false;
  #left = false;
  #lastId = 0;
  #liveAfter = 0;
  #frame = 0;
  #atEnd = true;
  #question;
  #transcript = new Transcript({
    send: (operation) => this.#send(operation),
    typed: (text) => this.composer.resume(text),
  });
  #trouble = h(".report");
  #status = h(".status");

  constructor(visit) {
    this.#visit = visit;
    const interrupt = () => this.#send({ type: "interrupt" });
    this.composer = new Composer({
      interrupt,
      submit: (operation) => this.#send(operation),
      commands: async () => get(path`/sessions/${await this.#id()}/commands`),
      draftKey: () => `ferrule.draft.${visit.project.id}.${here().session ?? ""}`,
    });
    const { element, work, waiting, panels } = this.#transcript;
    const welcome = empty(
      "chat",
      `What shall we do in ${folderName(visit.project.path)}?`,
      "Ask a question or describe a change. `/help` lists the commands, and `!` runs one in the shell.",
    );
    const onscroll = ({ target }) => {
      this.#atEnd = target.scrollHeight - target.scrollTop - target.clientHeight < NEAR_END_PX;
    };
    this.scroller = h(".scroller", { onscroll }, h(".column", element, welcome, work, waiting));
    new ResizeObserver(() => this.#stayAtEnd()).observe(this.scroller);
    const onkeydown = (event) => event.key === "Escape" && this.#transcript.busy && interrupt();
    const dock = h(".dock.column", this.#trouble, panels, this.composer.element, this.#status);
    this.element = h(".chat", { onkeydown }, h("h1.unseen", "Chat"), this.scroller, dock);
  }

  attach(state) {
    this.#state = state;
    this.#liveAfter = state.last_event_id;
    this.#follow();
  }

  /** A new chat opens its session only when it is first needed. */
  async #id() {
    const { project, signal } = this.#visit;
    if (!this.#state) {
      const own_settings = JSON.parse(sessionStorage.getItem(keptKey(project)) ?? "{}");
      this.#opening ??= post(path`/projects/${project.id}/sessions`, { own_settings }).then((state) => {
        sessionStorage.removeItem(keptKey(project));
        sessionStorage.removeItem(`ferrule.draft.${project.id}.`);
        if (!signal.aborted) history.replaceState(null, "", href(project.id, "chat", state.id));
        this.attach(state);
      });
      await this.#opening.finally(() => (this.#opening = null));
    }
    return this.#state.id;
  }

  async #send(operation) {
    this.#atEnd = true;
    await post(path`/sessions/${await this.#id()}/operations`, operation);
    this.#follow();
  }

  async #follow() {
    if (this.#following) return;
    this.#following = true;
    const { signal } = this.#visit;
    while (!signal.aborted && (await this.#listen())) {
      await pause();
    }
    this.#following = false;
  }

  /** Reads events until the stream ends. True if it is worth trying again. */
  async #listen() {
    const { project, signal } = this.#visit;
    try {
      if (this.#lastId) this.#state = await get(path`/sessions/${this.#state.id}`, signal);
      fill(this.#trouble);
      await follow(this.#state.id, this.#lastId, (event) => this.#receive(event), signal);
      // If the daemon is still there, the session was closed on purpose. Leave it to its new user.
      await pause();
      await get("/daemon", signal);
      fill(
        this.#trouble,
        callout(
          "info",
          "This session was closed.",
          button("Resume", () => this.#follow()),
        ),
      );
      return false;
    } catch (error) {
      if (error.status === 0) return true;
      const ways = [
        button("Try again", () => this.#follow()),
        button("New chat", () => go(project.id, "chat")),
      ];
      fill(this.#trouble, callout("error", error.message, ways));
      return false;
    }
  }

  #receive(event) {
    this.#lastId = event.id;
    this.#transcript.apply(event);
    this.#frame ||= requestAnimationFrame(() => this.#paint());
    if (event.id <= this.#liveAfter) return;
    if (event.type === "leave") this.#leave(event);
    if (event.type === "withdrawn" || event.type === "rewound") this.composer.giveBack(event.text);
    if (event.type === "prompted" || event.type === "turn_ended") this.#visit.shell.refreshChats();
    // A turn is also interrupted by a close, which a request for the state would undo.
    const ended = event.type === "turn_ended" && event.stopped !== "interrupted";
    if (ended || event.type === "shown" || event.type === "asked") this.#refreshState();
  }

  async #leave({ to, session_id }) {
    this.#left = true;
    if (to === "new") {
      const { own_settings } = await get(path`/sessions/${this.#state.id}`);
      sessionStorage.setItem(keptKey(this.#visit.project), JSON.stringify(own_settings));
    }
    if (to === "quit") await post(path`/sessions/${this.#state.id}/close`);
    go(this.#visit.project.id, "chat", session_id);
  }

  async #refreshState() {
    // Asking would resume a session that `/quit` is closing.
    if (this.#left) return;
    const state = await get(path`/sessions/${this.#state.id}`, this.#visit.signal).catch(
      () => null,
    );
    this.#state = state ?? this.#state;
    this.#paint();
  }

  #paint() {
    this.#frame = 0;
    const transcript = this.#transcript;
    transcript.paint();
    this.composer.show(transcript);
    const { model, effort, window, window_used, usage, perms, gate } = this.#state;
    const items = [
      model,
      effort && `effort ${effort}`,
      `${Math.round((100 * window_used) / window)}% of the window`,
      count(usage.input_tokens + usage.output_tokens, "token"),
      usage.cost_usd && `$${usage.cost_usd.toFixed(usage.cost_usd < 0.1 ? 4 : 2)}`,
      `${perms}, gate ${gate}`,
      ...[...transcript.statuses.values()].map((it) => it.text),
    ];
    fill(
      this.#status,
      items.filter(Boolean).map((text) => h("span", text)),
    );
    if (this.#question !== transcript.question) this.#questionChanged(transcript.question);
    this.#stayAtEnd();
  }

  #stayAtEnd() {
    if (this.#atEnd) this.scroller.scrollTop = this.scroller.scrollHeight;
  }

  /** A question never takes the focus. One that had it has left the page, so the editor gets it. */
  #questionChanged(question) {
    this.#question = question;
    this.#atEnd ||= Boolean(question);
    if (document.activeElement === document.body) this.composer.resume();
  }
}
