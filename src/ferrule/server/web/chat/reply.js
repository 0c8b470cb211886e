// One answer of the model. It is drawn in place, so a selection and open reasoning stay.

import { h } from "../lib/dom.js";
import { markdown } from "../lib/markdown.js";
import { patch } from "../lib/patch.js";
import { copyButton } from "../lib/widgets.js";

export class Reply {
  element = h(".reply", { "aria-busy": "true" });
  text = "";
  reasoning = "";

  paint() {
    const { element, text, reasoning } = this;
    patch(
      element,
      reasoning && h("details.more", h("summary", "Reasoning"), h("p.reasoning", reasoning)),
      text && h(".prose", markdown(text)),
      text && !element.ariaBusy && copyButton(text, "Copy the reply"),
    );
  }

  finish() {
    this.element.ariaBusy = null;
    if (this.text.trim() || this.reasoning.trim()) this.paint();
    else this.element.remove();
  }
}
