// One tool call: a line that unfolds to all that was asked and answered.

import { blocks } from "../lib/blocks.js";
import { h } from "../lib/dom.js";
import { kept, patch } from "../lib/patch.js";
import { button, callout, count, facts, spinner } from "../lib/widgets.js";
import { partsOf, textOf } from "./messages.js";

const MARKS = { ok: "✓", error: "✕", denied: "⊘", interrupted: "–" };
const LAST_LINES = 6;
const LAST_CALLS = 3;
const FEWEST_FOLDED = 5;
const NOTICEABLE_SECONDS = 0.5;
const NOBODY_THERE = "Nobody was there to approve this. Ask for it again here.";

export class Call {
  #details = kept(h("details", { ontoggle: () => this.#paint() }));
  element = h(".tool", this.#details);
  #event;
  #written;
  #run;
  #printed = "";
  /** A subagent's calls, by their ids. */
  #inner = new Map();

  /** `written` is the model's arguments, as JSON text. `run(line)` sends a slash command. */
  constructor(written, run) {
    this.#written = written;
    this.#run = run;
  }

  show(event) {
    this.#event = event;
    for (const call of this.#inner.values())
      if (call.state === "running") call.state = "interrupted";
    if (this.#hasDiff) this.#details.open = true;
    this.#paint();
  }

  print(text) {
    this.#printed = text;
    this.#paint();
  }

  showInner(call) {
    this.#inner.set(call.own_id, call);
    this.print("");
  }

  get #hasDiff() {
    return this.#event.blocks?.some((block) => block.type === "diff");
  }

  #paint() {
    const { tool, title, state = "running", seconds, denial } = this.#event;
    const { open } = this.#details;
    const took = seconds >= NOTICEABLE_SECONDS && `${seconds.toFixed(1)} s`;
    const time = ["ok", "running"].includes(state) ? took : state;
    const after = [this.#inner.size && count(this.#inner.size, "call"), time].filter(Boolean);
    const summary = h("summary", line({ tool, title, state }), h("small", after.join(" · ")));
    this.element.className = `tool ${state}`;
    if (state === "ok" && !this.#hasDiff) this.element.dataset.like = tool;
    // Most output is never looked at, so it is built when it is opened.
    patch(this.#details, summary, open && h(".output", this.#whole()));
    const rest = [!open && this.#latest(), denial?.fix && advice(denial.fix, this.#run)].flat();
    patch(this.element, this.#details, rest.some(Boolean) && h(".output", rest));
  }

  #whole() {
    const { message, blocks: shown = [] } = this.#event;
    const text = message ? textOf(message, "tool_result") : this.#printed;
    const result = [text && { type: "text", text }, ...(message ? partsOf(message, "image") : [])];
    return [
      !this.#hasDiff && asked(this.#written),
      innerCalls([...this.#inner.values()]),
      message && this.#inner.size > 0 && tail(this.#printed),
      blocks(shown.length ? shown : result.filter(Boolean)),
    ];
  }

  /** What shows while it is folded: its progress, or the end of what it printed. */
  #latest() {
    const { message, state } = this.#event;
    if (!message)
      return [innerCalls([...this.#inner.values()].slice(-LAST_CALLS)), tail(this.#printed)];
    // A subagent's result leaves out what its last command had printed.
    if (this.#inner.size && this.#printed) return [tail(this.#printed)];
    return [(state !== "ok" || this.#printed) && tail(textOf(message, "tool_result"))];
  }
}

/** Makes one row, which opens, of a run of calls that used the same tool and went well. */
export function foldLikeCalls(element) {
  const { like: tool } = element.dataset;
  if (!tool) return;
  const run = [element];
  while (run[0].previousSibling?.dataset.like === tool) run.unshift(run[0].previousSibling);
  while (run.at(-1).nextSibling?.dataset.like === tool) run.push(run.at(-1).nextSibling);
  const rowsOf = (it) => (it.matches(".likes") ? [...it.querySelectorAll(".tool")] : [it]);
  const rows = run.flatMap(rowsOf);
  if (rows.length < FEWEST_FOLDED) return;
  const fresh = () =>
    h(".tool.likes", { "data-like": tool }, h("details", h("summary"), h(".output")));
  const group = run[0].matches(".likes")
    ? run[0]
    : run[0].insertAdjacentElement("beforebegin", fresh());
  const [summary, list] = group.firstChild.children;
  // What the user has opened stays in view.
  group.firstChild.open ||= run.some((it) => it !== group && it.firstChild.open);
  for (const it of run.filter((it) => it !== group)) {
    it.remove();
    list.append(...rowsOf(it));
  }
  const title = rows
    .slice(0, 10)
    .map((it) => it.querySelector(".title").textContent)
    .join(", ");
  patch(summary, line({ tool, title, state: "ok" }), h("small", count(rows.length, "call")));
}

export const tail = (text) =>
  text && h("pre.tail", text.trimEnd().split("\n").slice(-LAST_LINES).join("\n").slice(-1000));

const line = ({ tool, title, state }) => [
  state === "running"
    ? spinner()
    : h(`span.mark.${state}`, { role: "img", "aria-label": state }, MARKS[state]),
  h("strong", tool),
  h("span.title", title),
];

const innerCalls = (calls) =>
  calls.length > 0 &&
  h(
    "ul.inner",
    calls.map((call) => h("li", { key: call.own_id }, line(call))),
  );

function asked(written = "{}") {
  let pairs;
  try {
    pairs = Object.entries(JSON.parse(written));
  } catch {
    pairs = [["arguments", written]];
  }
  const shown = (value) => h("pre", typeof value === "string" ? value : JSON.stringify(value));
  return pairs.length > 0 && facts(pairs.map(([name, value]) => [name, shown(value)]));
}

/** `fix` is a slash command, or a flag if the call was a job's. */
function advice(fix, run) {
  if (!fix.startsWith("/")) return callout("info", NOBODY_THERE);
  const allow = button(`Run ${fix}`, () => run(fix));
  return callout("info", `\`${fix}\` allows this for the rest of the chat.`, allow);
}
