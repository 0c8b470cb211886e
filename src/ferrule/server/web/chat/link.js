// The line to one session: it opens it, sends operations, and follows its events through
// restarts of the daemon.

import { follow, get, path, post } from "../lib/api.js";
import { href } from "../lib/routes.js";

const RETRY_MS = 1000;
const pause = () => new Promise((resolve) => setTimeout(resolve, RETRY_MS));

export class Link {
  /** As the daemon last gave it. A new chat has none until its session is first needed. */
  state = null;
  #visit;
  #page;
  #opening = null;
  #sent = Promise.resolve();
  #following = false;
  #lastId = 0;
  #left = false;

  /**
   * `page` has `connected(state)`, `receive(event)`, `changed()`, and `broken(error)`, whose
   * error is null if the session was closed on purpose.
   */
  constructor(visit, page) {
    this.#visit = visit;
    this.#page = page;
  }

  /** The settings that `/new` hands to the next chat. */
  get handedOn() {
    return JSON.parse(sessionStorage.getItem(this.#handedOnKey) ?? "{}");
  }

  get #handedOnKey() {
    return `ferrule.settings.${this.#visit.project.id}`;
  }

  attach(state) {
    this.state = state;
    this.#follow(state);
  }

  /** The start of the session's routes. `settings` hold if this has to open it. */
  async route(settings) {
    if (!this.state) {
      this.#opening ??= this.#open({ ...this.handedOn, ...settings });
      await this.#opening.finally(() => (this.#opening = null));
    }
    return path`/sessions/${this.state.id}`;
  }

  async get(rest) {
    return get((await this.route()) + rest, this.#visit.signal);
  }

  /** Operations arrive in order, so that a prompt never overtakes a change of mode. */
  async send(operation) {
    const route = `${await this.route()}/operations`;
    const sending = this.#sent.then(() => post(route, operation));
    this.#sent = sending.catch(() => {});
    const accepted = await sending;
    this.resume();
    return accepted;
  }

  resume() {
    this.#follow();
  }

  async refresh() {
    // Asking would resume a session that `/quit` is closing.
    if (this.#left) return;
    const state = await this.get("").catch(() => null);
    if (!state || state.last_event_id < this.state.last_event_id) return;
    this.state = state;
    this.#page.changed();
  }

  async leave(to) {
    this.#left = true;
    if (to === "new") this.handOn(await this.get(""));
    if (to === "quit") await post(`${await this.route()}/close`);
  }

  /** Gives a session's own settings to the next new chat. */
  handOn({ own_settings }) {
    sessionStorage.setItem(this.#handedOnKey, JSON.stringify(own_settings));
  }

  async #open(own_settings) {
    const { project, signal } = this.#visit;
    const state = await post(path`/projects/${project.id}/sessions`, { own_settings });
    sessionStorage.removeItem(this.#handedOnKey);
    if (!signal.aborted) history.replaceState(null, "", href(project.id, "chat", state.id));
    this.attach(state);
  }

  async #follow(state) {
    if (this.#following) return;
    this.#following = true;
    while (!this.#visit.signal.aborted && (await this.#listen(state))) {
      state = null;
      await pause();
    }
    this.#following = false;
  }

  /** Reads events until they end. True if it is worth trying again. */
  async #listen(fresh) {
    const { signal } = this.#visit;
    const receive = (event) => {
      this.#lastId = event.id;
      this.#page.receive(event);
    };
    try {
      this.state = fresh ?? (await this.get(""));
      this.#page.connected(this.state);
      if (!(await follow(this.state.id, this.#lastId, receive, signal))) return true;
      // If the daemon is still there, the session was closed on purpose. Leave it to its new user.
      await pause();
      await get("/daemon", signal);
      this.#page.broken(null);
    } catch (error) {
      if (error.status === 0) return true;
      this.#page.broken(error);
    }
    return false;
  }
}
