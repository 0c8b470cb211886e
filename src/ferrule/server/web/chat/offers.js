// What the word at the cursor could become: a `/command`, a `$skill` or an `@file`.

import { fill, h } from "../lib/dom.js";

const MOST = 100;

export class Offers {
  element = h("ul.offers", { id: "offers", role: "listbox", "aria-label": "Completions" });
  #input;
  #chat;
  #put;
  #commands = null;
  #offered = [];
  #chosen = 0;

  /** `chat` has `commands()` and `files(part)`. `put(text)` types at the selection. */
  constructor(input, chat, put) {
    [this.#input, this.#chat, this.#put] = [input, chat, put];
  }

  async update() {
    const word = this.#word;
    if (!/^[/$]/.test(word)) this.#commands = null;
    // An offer for an earlier word must not be taken while this one's are on their way.
    const stillFits = ({ text }) => word && text.includes(word.slice(1));
    this.#offer(this.#offered.filter(stillFits), 0);
    const found = word ? await this.#find(word).catch(() => []) : [];
    if (word === this.#word) this.#offer(found.slice(0, MOST), 0);
  }

  /** Whether the key was one for the list. */
  takes(key, isEnter) {
    const offered = this.#offered;
    const step = { ArrowDown: 1, ArrowUp: offered.length - 1 }[key];
    const isWhole = offered.some(({ text }) => text === this.#word);
    if (!offered.length) return false;
    if (step !== undefined) this.#offer(offered, (this.#chosen + step) % offered.length);
    else if (key === "Escape") this.#offer([], 0);
    // A message may well end in `$5` or `@alice`, so there Enter takes only what was chosen.
    else if (key === "Tab" || (isEnter && (this.#chosen || (this.#word[0] === "/" && !isWhole))))
      this.#take(offered[this.#chosen]);
    else return false;
    return true;
  }

  get #word() {
    const before = this.#input.value.slice(0, this.#input.selectionStart);
    if (/^\/[^\s/]*$/.test(before)) return before;
    return (
      (!before.startsWith("!") && /\s([@$]\S{0,200})$/.exec(` ${before.slice(-202)}`)?.[1]) || ""
    );
  }

  async #find(word) {
    const [sign, part] = [word[0], word.slice(1)];
    if (sign === "@") {
      const paths = await this.#chat.files(part);
      return paths.map((path) => ({ text: path.includes(" ") ? `@"${path}"` : `@${path}` }));
    }
    if (sign === "$" && /^[\d.,]+$/.test(part)) return [];
    const commands = await (this.#commands ??= this.#chat.commands());
    return commands
      .filter(
        ({ name, listed }) => name !== "!" && name.startsWith(part) && !(sign === "$" && listed),
      )
      .map(({ name, usage, help }) => ({ text: sign + name, usage, help }));
  }

  #take({ text }) {
    this.#input.selectionStart -= this.#word.length;
    this.#put(`${text} `);
  }

  #offer(offers, chosen) {
    [this.#offered, this.#chosen] = [offers, chosen];
    const option = (offer, index) =>
      h(
        "li",
        {
          id: `offer-${index}`,
          role: "option",
          "aria-selected": String(index === chosen),
          onclick: () => this.#take(offer),
        },
        h("code", offer.text, offer.usage && h("small", ` ${offer.usage}`)),
        h("span", offer.help),
      );
    fill(this.element, offers.map(option));
    this.element.children[chosen]?.scrollIntoView({ block: "nearest" });
    this.#input.setAttribute("aria-activedescendant", offers.length ? `offer-${chosen}` : "");
  }
}
