// Where the user types: Enter sends, Shift+Enter makes a line, and `/` offers the commands.

import { fill, h } from "../lib/dom.js";
import { attempt, button } from "../lib/widgets.js";

const MOST_OFFERED = 100;

export class Composer {
  input = h("textarea", {
    rows: 1,
    autofocus: true,
    "aria-label": "Message",
    "aria-controls": "commands",
    oninput: () => this.#changed(),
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
  #commands = null;
  #offered = [];
  #chosen = 0;

  /** `chat` has `submit(text)`, `interrupt()`, `commands()` and `draftKey()`. */
  constructor(chat) {
    this.#chat = chat;
    this.input.value = sessionStorage.getItem(chat.draftKey()) ?? "";
    this.busy = false;
  }

  set busy(busy) {
    this.#stop.hidden = !busy;
    this.input.placeholder = busy ? "Type to steer the turn" : "Ask, or type / for commands";
  }

  #submit() {
    const text = this.input.value.trim();
    if (!text) return;
    // Cleared at once, so that what is typed next is kept. A failure puts the text back.
    attempt(this.#send, this.#report, async () => {
      this.#set("");
      await this.#chat.submit(text).catch((error) => {
        this.#set(text + this.input.value);
        throw error;
      });
    });
  }

  #set(text) {
    this.input.value = text;
    this.input.focus();
    this.#changed();
  }

  async #changed() {
    sessionStorage.setItem(this.#chat.draftKey(), this.input.value);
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
    else return;
    event.preventDefault();
    event.stopPropagation();
  }
}
