// Turns a session's events into what is on the page. A reload replays them, and so gives the same.

import { blocks } from "../lib/blocks.js";
import { h } from "../lib/dom.js";
import { markdown } from "../lib/markdown.js";
import { patch } from "../lib/patch.js";
import { button, callout } from "../lib/widgets.js";
import { withFields } from "../pages/job-run.js";
import { Call, foldLikeCalls } from "./call.js";
import { UNSHOWN, partsOf, textOf, wordsOf } from "./messages.js";
import { choicesOf, questionCard } from "./question.js";
import { Reply } from "./reply.js";

const SOURCES = {
  schedule: "Scheduled",
  job: "Background job",
  ferrule: "Ferrule",
  parent: "Parent agent",
};
const EVEN_IN_A_HEARTBEAT = [
  "asked",
  "answered",
  "notice",
  "prompted",
  "shown",
  "status",
  "turn_started",
  "turn_ended",
];

export class Transcript {
  element = h(".transcript", { role: "log", "aria-label": "Conversation" });
  panels = h(".panels");
  statuses = new Map();
  /** Those that are running, by id. */
  calls = new Map();
  /** The first prompt of a job. A job's chat may have no other. */
  firstScheduled;
  /** Whether it has had a prompt, even one that was rewound. */
  hasBegun = false;
  #chat;
  #redo = h(
    ".actions",
    button("Redo", () => this.#chat.run("/redo")),
  );
  #quiet = false;
  #inJob = false;
  #draft = null;
  /** The request starts over. What was streamed stays until the next try brings something. */
  #draftIsVoid = false;
  #lastReply = "";
  /** The arguments of the last reply's calls, by id. */
  #written = new Map();
  #questions = new Map();
  /** The images that were sent with each prompt, by its id. An `@path` adds others later. */
  #attached = new Map();
  /** Each of the user's prompts, with the event that a rewind to it names. */
  #prompts = [];
  /** The elements and prompts that each rewind found, for a redo. */
  #beforeRewinds = [];

  /** `chat` has `send(operation)`, `run(line)` and `typed(text)`. */
  constructor(chat) {
    this.#chat = chat;
  }

  get question() {
    return this.#questions.values().next().value?.card;
  }

  /** The user's prompts that are still part of the conversation. */
  get prompts() {
    return this.#prompts.map(({ text }) => text);
  }

  /** Gives the prompt that this event has rewound, if any. */
  apply(event) {
    if (this.#quiet && !EVEN_IN_A_HEARTBEAT.includes(event.type)) return;
    const result = this.#handlers[event.type]?.(event);
    if (event.type === "rewound") return result;
  }

  /** Called once a frame, so that a fast stream is not parsed again at each delta. */
  paint() {
    this.#draft?.paint();
  }

  #handlers = {
    turn_started: ({ source }) => {
      [this.#quiet, this.#inJob] = [source === "heartbeat", source === "schedule"];
    },
    turn_ended: ({ stopped, error }) => {
      this.#finishDraft();
      if (!this.#quiet && error)
        this.#add(callout("error", this.#inJob ? withFields(error) : error));
      else if (!this.#quiet && stopped === "interrupted") this.#add(h("p.aside", "Interrupted."));
      this.#quiet = false;
    },
    rewound: ({ to, text }) => {
      this.#beforeRewinds.push([[...this.element.children], [...this.#prompts]]);
      const index = this.#prompts.findIndex(({ after }) => after >= to);
      const [first] = index < 0 ? [] : this.#prompts.splice(index);
      while (first?.element.parentNode) this.element.lastChild.remove();
      return { text, images: first?.images };
    },
    redone: () => {
      const [elements, prompts] = this.#beforeRewinds.pop();
      this.element.replaceChildren(...elements);
      this.#prompts = prompts;
    },
    queued: ({ prompt_id, prompt }) => this.#attached.set(prompt_id, prompt.images ?? []),
    prompted: ({ message, prompt_id, typed, after }) => {
      if (this.#quiet && message.source !== "user") return;
      // The user may have joined a heartbeat's turn, and wants to see the answer.
      this.#quiet = false;
      const [label, text] = [SOURCES[message.source], typed || wordsOf(message)];
      const images = this.#attached.get(prompt_id) ?? partsOf(message, "image");
      const content = [label && h("small", label), text, blocks(partsOf(message, "image"))];
      this.hasBegun = true;
      this.#redo.remove();
      const element = this.#add(h(`.prompt.${label ? "machine" : ""}`, content));
      if (message.source === "user") this.#prompts.push({ element, after, text, images });
      else if (message.source === "schedule") this.firstScheduled ??= text;
    },
    text_delta: ({ text }) => (this.#openDraft().text += text),
    reasoning_delta: ({ text }) => (this.#openDraft().reasoning += text),
    stream_reset: () => (this.#draftIsVoid = true),
    replied: ({ message }) => {
      const reply = this.#openDraft();
      reply.text = this.#lastReply = wordsOf(message).trim();
      reply.reasoning = textOf(message, "reasoning") || reply.reasoning;
      this.#finishDraft();
      if (textOf(message, "text").endsWith("\n\n[broken off]"))
        this.#add(h("p.aside", "The answer broke off here."));
      this.#written = new Map(partsOf(message, "tool_call").map((it) => [it.id, it.arguments]));
    },
    tool_started: (event) => this.#call(event.call_id).show(event),
    tool_output: ({ call_id, text }) => this.calls.get(call_id)?.print(text),
    subagent_call: (event) => this.calls.get(event.call_id)?.showInner(event),
    tool_finished: (event) => {
      this.#call(event.call_id).show(event);
      foldLikeCalls(this.calls.get(event.call_id).element);
      this.calls.delete(event.call_id);
    },
    files_changed: ({ blocks: changes }) => this.#add(h(".stack.changes", blocks(changes))),
    noted: ({ note }) => {
      const plan = note.key === "plan" && note.text.slice(note.text.indexOf("\n") + 1).trim();
      if (!plan || plan === this.#lastReply) return;
      this.#add(h(".shown", h("small", "The plan that you accepted"), h(".prose", markdown(plan))));
    },
    asked: ({ question_id, question }) => {
      // A plan that stands right above its question is read there.
      const isAbove =
        question.kind === "plan" &&
        this.element.lastChild?.matches(".reply") &&
        question.blocks?.[0]?.text.trim() === this.#lastReply;
      const shown = isAbove ? { ...question, blocks: [] } : question;
      const card = this.#add(questionCard(question_id, shown, this.#chat));
      this.#questions.set(question_id, { card, question });
    },
    answered: ({ question_id, choice }) => {
      if (!this.#questions.has(question_id)) return;
      const { card, question } = this.#questions.get(question_id);
      const label = choicesOf(question).find(({ key }) => key === choice)?.label ?? "Withdrawn";
      card.handBackWords();
      card.replaceWith(h("p.aside", `${question.title} — `, h("strong", label)));
      this.#questions.delete(question_id);
    },
    notice: ({ text, level = "info" }) => this.#add(callout(level, text)),
    shown: ({ command, blocks: shown, failed, ref }) => {
      if (!shown.length || (ref === UNSHOWN && !failed)) return;
      const content = failed ? shown.map(({ text }) => callout("error", text)) : blocks(shown);
      // The picker names a prompt by an id that means nothing to the user.
      this.#add(h(".shown", h("code", command.replace(/^(\/rewind) #[\d-]+/, "$1")), content));
      if (failed) return;
      if (/^\/(rewind|undo)\b(?!.*preview)/.test(command)) this.#add(this.#redo);
      else if (command.startsWith("/redo")) this.#redo.remove();
    },
    compacted: () => this.#add(h("p.aside", "The conversation was compacted here.")),
    status: (event) => {
      this.statuses.set(event.key, event);
      patch(
        this.panels,
        [...this.statuses.values()].map((it) => blocks(it.blocks)),
      );
    },
  };

  #add(element) {
    return this.element.appendChild(element);
  }

  #call(id) {
    if (!this.calls.has(id)) {
      this.calls.set(id, new Call(this.#written.get(id), this.#chat.run));
      this.#add(this.calls.get(id).element);
    }
    return this.calls.get(id);
  }

  #openDraft() {
    if (!this.#draft) this.#add((this.#draft = new Reply()).element);
    if (this.#draftIsVoid) this.#draft.text = this.#draft.reasoning = "";
    this.#draftIsVoid = false;
    return this.#draft;
  }

  #finishDraft() {
    this.#draft?.finish();
    this.#draft = null;
  }
}
