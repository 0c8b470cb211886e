// The session's settings and use, around the editor: its mode, effort, model, window and cost.

import { h } from "../lib/dom.js";
import { patch } from "../lib/patch.js";
import { askFor, count } from "../lib/widgets.js";
import { UNSHOWN } from "./messages.js";

const MODES = {
  ask: "Commands and fetches ask first",
  auto: "Sandboxed commands run unasked",
  plan: "Nothing changes until you accept a plan",
  allow: "Only outside paths, secrets and lasting changes ask",
  yolo: "Nothing asks",
};
const OFFERED_MODES = ["ask", "auto", "plan"];
const EFFORTS = ["off", "low", "medium", "high", "xhigh", "max"];
const MODEL_HINT = "As `PROVIDER/NAME`, for this chat. `/providers` shows which ones are ready.";

const unshown = (text) => ({ type: "command", text, ref: UNSHOWN });
const capital = (word) => word[0].toUpperCase() + word.slice(1);
const dollars = (amount) => `$${amount.toFixed(amount < 0.1 ? 4 : 2)}`;

export class Controls {
  element = h(".controls");
  status = h(".status");
  #chat;

  /** `chat` has `configure(...operations)` and `run(line)`. */
  constructor(chat) {
    this.#chat = chat;
  }

  /** `settings` is a session's state, or the defaults of one that is not open yet. */
  show(settings, statuses) {
    const planning = statuses.has("plan") ? statuses.get("plan").text : settings.plan;
    patch(this.element, this.#modes(planning ? "plan" : settings.perms));
    const others = [...statuses.values()].filter(({ key, text }) => text && key !== "plan");
    patch(
      this.status,
      this.#figures(settings),
      others.map(({ text }) => h("span", text)),
    );
  }

  chooseModel(value) {
    const line = { label: "Model", hint: MODEL_HINT, submit: "Switch", value };
    askFor("Switch the model", line, (name) => this.#chat.run(`/model ${name}`));
  }

  #modes(current) {
    const toPerms = (perms) => [
      perms !== "plan" && { type: "configure", perms },
      [perms, current].includes("plan") && unshown(`/plan ${perms === "plan" ? "on" : "off"}`),
    ];
    const choice = (mode) =>
      h(
        "button",
        {
          type: "button",
          key: mode,
          title: MODES[mode],
          "aria-pressed": String(mode === current),
          onclick: () => mode !== current && this.#chat.configure(...toPerms(mode).filter(Boolean)),
        },
        capital(mode),
      );
    const modes = [...new Set([...OFFERED_MODES, current])];
    return h(".modes", { role: "group", "aria-label": "Mode" }, modes.map(choice));
  }

  #effort(effort) {
    const option = (value) => h("option", { value, selected: value === effort }, `effort ${value}`);
    const onchange = ({ target }) => this.#chat.configure(unshown(`/effort ${target.value}`));
    return h(
      "select.effort",
      { "aria-label": "Effort", onchange },
      !effort && h("option", { key: "unset", value: "" }, "default effort"),
      EFFORTS.map(option),
    );
  }

  #figures({ model, effort, window, window_used, usage, perms, gate }) {
    const { run } = this.#chat;
    const figure = (text, title, onclick) => h("button", { type: "button", title, onclick }, text);
    const name = figure(model ?? "Model", "Switch the model", () => this.chooseModel(model));
    if (!usage) return [name, this.#effort(effort)];
    const tokens = count(usage.input_tokens + usage.output_tokens, "token");
    const spent = usage.cost_usd ? `${tokens} · ${dollars(usage.cost_usd)}` : tokens;
    const filled = `${Math.round((100 * window_used) / window)}% of the window`;
    return [
      name,
      this.#effort(effort),
      figure(filled, "Show what fills it", () => run("/context")),
      figure(spent, "Show the cost by model", () => run("/cost")),
      h("span", `${perms}, gate ${gate}`),
    ];
  }
}
