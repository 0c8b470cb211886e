// Turns a session's events into what is on the page. A reload replays them, and so gives the same.

import { blocks } from "../lib/blocks.js";
import { fill, h } from "../lib/dom.js";
import { markdown } from "../lib/markdown.js";
import { button, callout, progress, spinner } from "../lib/widgets.js";
import { choicesOf, questionCard } from "./question.js";

const SOURCES = {
  schedule: "Scheduled",
  job: "Background job",
  ferrule: "Ferrule",
  parent: "Parent agent",
};
const MARKS = { ok: "✓", error: "✕", denied: "⊘", interrupted: "–" };
const EVEN_IN_A_HEARTBEAT = [
  "asked",
  "answered",
  "notice",
  "prompted",
  "queued",
  "withdrawn",
  "shown",
  "status",
  "turn_started",
  "turn_ended",
];

const partsOf = (message, type) => message.parts.filter((part) => part.type === type);
const textOf = (message, type) =>
  partsOf(message, type)
    .map((part) => part.text)
    .join("");

export class Transcript {
  element = h(".transcript", { role: "log", "aria-label": "Conversation" });
  work = h(".work");
  waiting = h(".transcript");
  panels = h(".panels");
  statuses = new Map();
  busy = false;
  #chat;
  #quiet = false;
  #draft = null;
  #calls = new Map();
  #questions = new Map();
  #progress = new Map();
  #queued = new Map();
  /** Each of the user's prompts, with the event that a rewind to it names. */
  #prompts = [];

  /** `chat` has what a question needs: `send(operation)` and `typed(text)`. */
  constructor(chat) {
    this.#chat = chat;
  }

  get question() {
    return this.#questions.values().next().value?.card;
  }

  apply(event) {
    if (!this.#quiet || EVEN_IN_A_HEARTBEAT.includes(event.type))
      this.#handlers[event.type]?.(event);
  }

  /** Called once a frame, so that a fast stream is not parsed again at each delta. */
  paint() {
    if (this.#draft) fill(this.#draft.element, reply(this.#draft.reasoning, this.#draft.text));
    const working = this.busy && !this.question ? [{ label: "Working…" }] : [];
    const lines = this.#progress.size ? [...this.#progress.values()] : working;
    if (this.work.dataset.shown !== JSON.stringify(lines)) fill(this.work, lines.map(progress));
    this.work.dataset.shown = JSON.stringify(lines);
  }

  #handlers = {
    turn_started: ({ source }) => {
      this.#quiet = source === "heartbeat";
      this.busy = !this.#quiet;
    },
    turn_ended: ({ stopped, error }) => {
      if (!this.#quiet && error) this.#add(callout("error", error));
      else if (!this.#quiet && stopped === "interrupted") this.#add(h("p.aside", "Interrupted."));
      this.busy = this.#quiet = false;
      this.#dropDraft();
      this.#progress.clear();
    },
    queued: ({ prompt_id, prompt }) => {
      if ((prompt.source ?? "user") !== "user") return;
      const takeBack = button("Take back", () => this.#chat.send({ type: "withdraw", prompt_id }));
      const card = h(".prompt.waiting", h("small", "Waiting"), prompt.typed || prompt.text, takeBack);
      this.#queued.set(prompt_id, this.waiting.appendChild(card));
    },
    withdrawn: ({ prompt_id }) => this.#unqueue(prompt_id),
    rewound: ({ to }) => {
      const index = this.#prompts.findIndex(({ after }) => after >= to);
      const [first] = index < 0 ? [] : this.#prompts.splice(index);
      while (first?.element.parentNode) this.element.lastChild.remove();
    },
    prompted: ({ message, prompt_id, after }) => {
      this.#unqueue(prompt_id);
      if (this.#quiet && message.source !== "user") return;
      // The user may have joined a heartbeat's turn, and wants to see the answer.
      this.busy ||= this.#quiet;
      this.#quiet = false;
      const label = SOURCES[message.source];
      const content = [
        label && h("small", label),
        textOf(message, "text"),
        blocks(partsOf(message, "image")),
      ];
      const element = this.#add(h(`.prompt.${label ? "machine" : ""}`, content));
      if (message.source === "user") this.#prompts.push({ element, after });
    },
    text_delta: ({ text }) => (this.#openDraft().text += text),
    reasoning_delta: ({ text }) => (this.#openDraft().reasoning += text),
    stream_reset: () => this.#dropDraft(),
    replied: ({ message }) => {
      this.#dropDraft();
      const content = reply(textOf(message, "reasoning"), textOf(message, "text").trim());
      if (content.flat().some(Boolean)) this.#add(h(".reply", content));
    },
    tool_started: (event) => this.#calls.set(event.call_id, this.#add(toolLine(event))),
    tool_finished: (event) => {
      const running = this.#calls.get(event.call_id);
      this.#calls.delete(event.call_id);
      if (running) running.replaceWith(toolLine(event));
      else this.#add(toolLine(event));
    },
    asked: (event) => {
      const card = this.#add(questionCard(event, this.#chat));
      this.#questions.set(event.question_id, { card, question: event.question });
    },
    answered: ({ question_id, choice }) => {
      if (!this.#questions.has(question_id)) return;
      const { card, question } = this.#questions.get(question_id);
      const label = choicesOf(question).find(({ key }) => key === choice)?.label ?? "Withdrawn";
      card.replaceWith(h("p.aside", `${question.title} — `, h("strong", label)));
      this.#questions.delete(question_id);
    },
    notice: ({ text, level }) => this.#add(callout(level ?? "info", text)),
    shown: ({ command, blocks: shown, failed }) => {
      if (shown.length)
        this.#add(h(`.shown.${failed ? "failed" : ""}`, h("code", command), blocks(shown)));
    },
    compacted: () => this.#add(h("p.aside", "The conversation was compacted here.")),
    progress: (event) =>
      event.finished ? this.#progress.delete(event.key) : this.#progress.set(event.key, event),
    status: (event) => {
      this.statuses.set(event.key, event);
      fill(
        this.panels,
        [...this.statuses.values()].map((it) => blocks(it.blocks)),
      );
    },
  };

  #add(element) {
    return this.element.appendChild(element);
  }

  #unqueue(id) {
    this.#queued.get(id)?.remove();
    this.#queued.delete(id);
  }

  #openDraft() {
    return (this.#draft ??= {
      element: this.#add(h(".reply", { "aria-busy": "true" })),
      text: "",
      reasoning: "",
    });
  }

  #dropDraft() {
    this.#draft?.element.remove();
    this.#draft = null;
  }
}

function reply(reasoning, text) {
  return [
    reasoning && h("details.more", h("summary", "Reasoning"), h("p.muted", reasoning)),
    markdown(text),
  ];
}

function toolLine({ tool, title, state, seconds, message, blocks: shown = [], denial }) {
  const mark = state
    ? h("span.mark", { role: "img", "aria-label": state }, MARKS[state])
    : spinner();
  const after = state === "ok" ? `${seconds.toFixed(1)} s` : state;
  const summary = h("summary", mark, h("strong", tool), h("span.title", title), h("small", after));
  const line = h(`details.tool.${state ?? "running"}`, summary);
  // Most output is never looked at, so it is built when it is first opened.
  function expand() {
    if (!message || line.children.length > 1) return;
    const result = [
      { type: "text", text: textOf(message, "tool_result") },
      ...partsOf(message, "image"),
    ];
    const fix = denial?.fix && callout("info", `Allow it with ${denial.fix}.`);
    line.append(h(".output", blocks(shown.length ? shown : result), fix));
  }
  line.addEventListener("toggle", expand);
  line.open = shown.some((block) => block.type === "diff");
  if (line.open) expand();
  return line;
}
