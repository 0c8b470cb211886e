// Decides whether text that a session gives back belongs in this tab's editor. Other tabs may show
// the same chat, and get the same events.

export class Returns {
  #key;
  /** The id of the last event after which the session had nothing left to do. */
  #idleAt = 0;
  #record;

  /** Events up to `liveAfter` happened before this tab first showed the session. */
  constructor(session, liveAfter) {
    this.#key = `ferrule.returns.${session}`;
    const fresh = { seen: liveAfter, sentAfter: -1, withdrawn: [] };
    this.#record = JSON.parse(sessionStorage.getItem(this.#key)) ?? fresh;
  }

  /** Notes an operation of this tab. `send()` delivers it, and gives the daemon's answer. */
  async sending({ type, prompt_id }, send) {
    const { sentAfter, withdrawn } = this.#record;
    if (type === "withdraw") this.#note({ withdrawn: [...withdrawn.slice(-1000), prompt_id] });
    if (!["prompt", "command"].includes(type)) return send();
    // Its events may overtake the answer.
    this.#note({ sentAfter: Number.MAX_SAFE_INTEGER });
    try {
      this.#note({ sentAfter: (await send()).after });
    } catch (error) {
      this.#note({ sentAfter });
      throw error;
    }
  }

  idle({ id }) {
    this.#idleAt = id;
  }

  /** True at most once for an event, also if that came while this tab was on another page. */
  claims({ id, prompt_id, taken_back }) {
    const { seen, sentAfter, withdrawn } = this.#record;
    if (id <= seen) return false;
    this.#note({ seen: id });
    return taken_back ? withdrawn.includes(prompt_id) : sentAfter >= this.#idleAt;
  }

  #note(changes) {
    Object.assign(this.#record, changes);
    sessionStorage.setItem(this.#key, JSON.stringify(this.#record));
  }
}
