// The view of the conversation. It follows the end until the user moves away from it.

import { h, icon } from "../lib/dom.js";
import { patch } from "../lib/patch.js";
import { button } from "../lib/widgets.js";

const NEAR_END_PX = 24;

export class Scroller {
  #view = h(".scroller", { onscroll: () => this.#scrolled() });
  #cue = button("", () => this.toEnd(), "cue");
  element = h(".view", this.#view, this.#cue);
  #top = 0;

  constructor(...content) {
    // A section that is opened is read from its start.
    const onclick = ({ target }) => target.closest("summary") && this.#follow(false);
    const column = this.#view.appendChild(h(".column", { onclick }, content));
    const observer = new ResizeObserver(() => this.#resized());
    for (const element of [this.#view, column, ...content]) observer.observe(element);
    this.show({ asking: false });
    this.#follow(true);
  }

  show({ asking }) {
    patch(this.#cue, icon("down"), asking ? "A question waits" : "Jump to the end");
  }

  toEnd() {
    this.#follow(true);
    this.#view.scrollTop = this.#view.scrollHeight;
    this.#top = this.#view.scrollTop;
  }

  get #isAtEnd() {
    const { scrollHeight, scrollTop, clientHeight } = this.#view;
    return scrollHeight - scrollTop - clientHeight < NEAR_END_PX;
  }

  #follow(following) {
    this.#cue.hidden = following;
  }

  #resized() {
    if (this.#cue.hidden || this.#isAtEnd) this.toEnd();
  }

  /** Content that grows also takes the end out of sight, so only a move upwards counts. */
  #scrolled() {
    const top = this.#view.scrollTop;
    if (this.#isAtEnd) this.#follow(true);
    else if (top < this.#top) this.#follow(false);
    this.#top = top;
  }
}
