// What is under way, at the end of the conversation: the turn, commands, and waiting messages.

import { blocks } from "../lib/blocks.js";
import { h } from "../lib/dom.js";
import { patch } from "../lib/patch.js";
import { button, progress } from "../lib/widgets.js";
import { tail } from "./call.js";
import { UNSHOWN } from "./messages.js";

export class Work {
  element = h(".work");
  /** The text of each running command, by its `ref`. */
  commands = new Map();
  #inTurn = false;
  #progress = new Map();
  #queued = new Map();
  /** The prompt that the turn began with, until it is delivered. It cannot be taken back. */
  #starting = null;
  #printed = "";
  #previous = {};
  #takeBack;

  constructor(takeBack) {
    this.#takeBack = takeBack;
  }

  get busy() {
    return this.#inTurn || this.commands.size > 0 || this.#printed !== "";
  }

  /** Nothing runs or waits. */
  get idle() {
    return !this.busy && !this.#queued.size;
  }

  /** The ids of the messages that can be taken back, newest first. */
  get waiting() {
    return [...this.#queued.keys()].filter((id) => id !== this.#starting).reverse();
  }

  /** What the daemon says is running. A restart has ended all else. */
  reset(running) {
    const shown = running.filter(({ ref }) => ref !== UNSHOWN);
    this.commands = new Map(shown.map(({ ref = "", text }) => [ref, text]));
    this.#printed = "";
  }

  /** Gives the prompt that this event sends back to the editor, if any. */
  apply(event) {
    const undelivered = this.#handlers[event.type]?.(event);
    this.#previous = event;
    return undelivered;
  }

  /** `explained`: a question, or a call's own line, already shows what the turn is doing. */
  paint({ explained, calls }) {
    const steps = [...this.#progress.values()].filter(({ key }) => !calls.has(key));
    const commands = [...this.commands.values()];
    if (this.#printed && !commands.length) commands.push("a command");
    const working = this.#inTurn && !explained && !steps.length;
    const command = (text) => progress({ label: ["Running ", h("code", text)] });
    patch(
      this.element,
      this.#starting && this.#message(this.#starting),
      commands.map(command),
      tail(this.#printed),
      steps.map(progress),
      working && progress({ label: "Working…" }),
      this.waiting.reverse().map((id) => this.#message(id)),
    );
  }

  #message(id) {
    const { text, typed, images } = this.#queued.get(id);
    const content = [typed || text, blocks(images)];
    if (id === this.#starting) return h(".prompt", { key: id }, content);
    const takeBack = button("Take back", () => this.#takeBack(id), "quiet");
    return h(".prompt.waiting", { key: id }, content, h("footer", h("small", "Waiting"), takeBack));
  }

  #take(id) {
    const prompt = this.#queued.get(id);
    this.#queued.delete(id);
    if (id === this.#starting) this.#starting = null;
    return prompt;
  }

  #handlers = {
    queued: ({ prompt_id, prompt }) => {
      if (prompt.ref) this.commands.delete(prompt.ref);
      if ((prompt.source ?? "user") === "user") this.#queued.set(prompt_id, prompt);
    },
    withdrawn: ({ prompt_id, text }) => ({ text, images: this.#take(prompt_id)?.images }),
    prompted: ({ prompt_id, message }) => {
      this.#take(prompt_id);
      // The user may have joined a heartbeat's turn.
      this.#inTurn ||= message.source === "user";
    },
    turn_started: ({ source, ref }) => {
      if (ref) this.commands.delete(ref);
      this.#inTurn = source !== "heartbeat";
      const { type, prompt_id } = this.#previous;
      if (type === "queued" && this.#queued.has(prompt_id)) this.#starting = prompt_id;
    },
    turn_ended: () => {
      this.#inTurn = false;
      this.#progress.clear();
      // It is still here only if the daemon was killed before it could say so.
      return this.#take(this.#starting);
    },
    shown: ({ ref, command }) => {
      this.commands.delete(ref);
      if (command.startsWith("!")) this.#printed = "";
      if (!this.busy) this.#progress.clear();
    },
    tool_output: ({ call_id, text }) => {
      if (!call_id) this.#printed = text;
    },
    progress: (event) => {
      if (event.finished) this.#progress.delete(event.key);
      else this.#progress.set(event.key, event);
    },
  };
}
