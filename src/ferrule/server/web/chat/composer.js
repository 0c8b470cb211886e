// Where the user types: Enter sends, Shift+Enter makes a line, and `/` offers the commands.

import { fill, h } from "../lib/dom.js";
import { attempt, button } from "../lib/widgets.js";

const MOST_OFFERED = 100;
// `!ls` and `![ -f a ]` match. A Markdown image, `!!!` and `!= 0` do not.
const SHELL_LINE = /^!\s*([^\s!?=[]|\[\[?\s(?![^\]]*\]\())/;
const KEYED = ["insertText", "insertCompositionText"];

export class Composer {
  input = h("textarea", {
    rows: 1,
    autofocus: true,
    "aria-label": "Message",
    "aria-controls": "commands",
    onbeforeinput: () => (this.#editAt = this.input.selectionStart),
    oninput: (event) => this.#edited(event),
    onkeydown: (event) => this.#onKey(event),
  });
  #report = h(".report");
  #menu = h("ul.commands", { id: "commands", role: "listbox", "aria-label": "Commands" });
  #stop = button("Stop", () => attempt(this.#stop, this.#report, this.#chat.interrupt));
  #send = button("Send", () => this.#submit(), "primary");
  element = h(
    ".composer",
    this.#report,
    this.#menu,
    h(".entry", this.input, this.#stop, this.#send),
  );
  #chat;
  #question;
  #commands = null;
  #offered = [];
  #chosen = 0;
  #editAt = 0;
  /** The first character is a `!` that came from its own key. */
  #typedBang = false;

  /** `chat` has `submit(operation)`, `interrupt()`, `commands()` and `draftKey()`. */
  constructor(chat) {
    this.#chat = chat;
    this.input.value = sessionStorage.getItem(chat.draftKey()) ?? "";
    this.show({});
  }

  /** `question` is the card of the open question, to which Tab leads. */
  show({ busy, question }) {
    this.#question = question;
    this.#stop.hidden = !busy;
    const invitation = busy ? "Type to steer the turn" : "Ask, or type / for commands";
    this.input.placeholder = question ? "Tab to answer, or type a message" : invitation;
  }

  /** Takes the keys back, with text that was typed elsewhere. */
  resume(text = "") {
    this.input.focus({ preventScroll: true });
    if (!text) return;
    this.#typedBang &&= this.input.selectionStart > 0;
    this.input.setRangeText(text, this.input.selectionStart, this.input.selectionEnd, "end");
    this.#changed();
  }

  /** Puts a prompt that was not sent, or was rewound, before what has been typed since. */
  giveBack(text) {
    if (text) this.#set([text, this.input.value].filter(Boolean).join("\n"));
  }

  get #isShell() {
    return this.#typedBang && SHELL_LINE.test(this.input.value);
  }

  #edited({ inputType, data }) {
    const atStart = this.#editAt === 0 || this.input.selectionStart === 0;
    if (atStart || /^history|Drop|Drag/.test(inputType))
      this.#typedBang = atStart && KEYED.includes(inputType) && data === "!";
    this.#changed();
  }

  #submit() {
    const text = this.input.value.trim();
    if (!text) return;
    const type = this.#isShell ? "command" : "prompt";
    // Cleared at once, so that what is typed next is kept. A failure puts the text back.
    attempt(this.#send, this.#report, async () => {
      this.#set("");
      await this.#chat.submit({ type, text }).catch((error) => {
        this.#set(text + this.input.value, type === "command");
        throw error;
      });
    });
  }

  #set(text, typedBang = false) {
    this.#typedBang = typedBang;
    this.input.value = text;
    this.input.focus();
    this.#changed();
  }

  async #changed() {
    sessionStorage.setItem(this.#chat.draftKey(), this.input.value);
    this.#send.textContent = this.#isShell ? "Run" : "Send";
    const naming = () => /^\/\S*$/.test(this.input.value);
    this.#commands = naming() ? (this.#commands ?? this.#chat.commands().catch(() => [])) : null;
    const commands = (await this.#commands) ?? [];
    const fits = ({ name }) => naming() && name !== "!" && `/${name}`.startsWith(this.input.value);
    this.#offer(commands.filter(fits).slice(0, MOST_OFFERED), 0);
  }

  #offer(commands, chosen) {
    [this.#offered, this.#chosen] = [commands, chosen];
    const option = ({ name, usage, help }, index) =>
      h(
        "li",
        {
          id: `command-${index}`,
          role: "option",
          "aria-selected": String(index === chosen),
          onclick: () => this.#set(`/${name} `),
        },
        h("code", `/${name} ${usage}`),
        h("span", help),
      );
    fill(this.#menu, commands.map(option));
    this.#menu.children[chosen]?.scrollIntoView({ block: "nearest" });
    this.input.setAttribute("aria-activedescendant", commands.length ? `command-${chosen}` : "");
  }

  #onKey(event) {
    const offered = this.#offered;
    const enter = event.key === "Enter" && !event.shiftKey && !event.isComposing;
    const step = { ArrowDown: 1, ArrowUp: offered.length - 1 }[event.key];
    const whole = offered.some(({ name }) => `/${name}` === this.input.value);
    if (offered.length && step !== undefined)
      this.#offer(offered, (this.#chosen + step) % offered.length);
    else if (offered.length && event.key === "Escape") this.#offer([], 0);
    else if (offered.length && (event.key === "Tab" || (enter && !whole)))
      this.#set(`/${offered[this.#chosen].name} `);
    else if (enter) this.#submit();
    else if (this.#question && event.key === "Tab" && !event.shiftKey) this.#question.takeKeys();
    else return;
    event.preventDefault();
    event.stopPropagation();
  }
}
