// Where the user types: Enter sends, and Shift+Enter makes a line. What was not sent comes back.

import { fill, h } from "../lib/dom.js";
import { attempt, button, callout } from "../lib/widgets.js";
import { Attachments } from "./attachments.js";
import { Offers } from "./offers.js";

// `!ls` and `![ -f a ]` match. A Markdown image, `!!!` and `!= 0` do not.
const SHELL_LINE = /^!\s*([^\s!?=[]|\[\[?\s(?![^\]]*\]\())/;
// `/skills pdf` matches. `/etc/hosts is wrong` does not, and nor does a line after a space.
const SLASH_LINE = /^\/[^\s/]+(\s|$)/;
const KEYED = ["insertText", "insertCompositionText"];

/** Unsent images, by draft. They are too large for the storage that keeps the text. */
const draftImages = new Map();

const TOUCH = matchMedia("(pointer: coarse)");

export class Composer {
  input = h("textarea", {
    rows: 1,
    autofocus: true,
    "aria-label": "Message",
    "aria-controls": "offers",
    onbeforeinput: () => (this.#editAt = this.input.selectionStart),
    oninput: (event) => this.#edited(event),
    onkeydown: (event) => this.#onKey(event),
    onpaste: (event) => this.#pasted(event),
  });
  /** Resolves once all that was submitted has reached the daemon, in order, or come back. */
  sent = Promise.resolve();
  report = h(".report");
  attachments = new Attachments({
    changed: () => this.#changed(),
    refuse: (text) => this.report.append(callout("error", text)),
  });
  #stop = button("Stop", () => attempt(this.#stop, this.report, this.#chat.stop));
  #send = button("Send", () => this.#submit(), "primary");
  #chat;
  #offers;
  #question;
  #draftKey;
  #editAt = 0;
  /** The first character is a `!` that came from its own key. */
  #typedBang = false;

  /**
   * `chat` has `submit(operation)`, `stop()`, `takeBack()`, `lastPrompt()`, `draftKey()`, and
   * what `Offers` needs. `controls` stand under the text.
   */
  constructor(chat, controls) {
    this.#chat = chat;
    this.#offers = new Offers(this.input, chat, (text) => this.resume(text));
    const { element, control } = this.attachments;
    const row = h(".tools", control, controls, h(".actions", this.#stop, this.#send));
    const entry = h(".entry", element, this.input, row);
    this.element = h(".composer", this.report, this.#offers.element, entry);
    this.input.value = sessionStorage.getItem(chat.draftKey()) ?? "";
    this.attachments.set(draftImages.get(chat.draftKey()) ?? []);
    this.show({});
  }

  /** `question` is the card of the open question, to which Tab leads. */
  show({ busy, question }) {
    this.#question = question;
    if (!busy && document.activeElement === this.#stop) this.resume();
    this.#stop.hidden = !busy;
    const invitation = busy ? "Type to steer the turn" : "Ask, / for commands, @ for files";
    const answering = `${TOUCH.matches ? "Tap an answer" : "Tab to answer"}, or type a message`;
    this.input.placeholder = question ? answering : invitation;
    if (this.#draftKey !== this.#chat.draftKey()) this.#keepDraft();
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
  giveBack({ text, images = [] }, typedBang = false) {
    if (text) this.#set([text, this.input.value].filter(Boolean).join("\n"), typedBang);
    if (images.length) this.attachments.set([...images, ...this.attachments.images]);
  }

  /** After a line that looked like a command, and was none. */
  offerAsMessage() {
    const send = button("Send it as a message", () => this.#submit("prompt"));
    fill(this.report, callout("info", "That is no command, so it is back in the editor.", send));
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

  #pasted(event) {
    const { files, types } = event.clipboardData;
    // A spreadsheet offers a picture of its cells beside their text.
    if (!files.length || (types.includes("text/plain") && types.includes("text/html"))) return;
    event.preventDefault();
    this.attachments.add([...files]);
  }

  #submit(type = this.#isShell || SLASH_LINE.test(this.input.value) ? "command" : "prompt") {
    const [text, wasShell] = [this.input.value.trim(), this.#isShell];
    const images = type === "prompt" ? this.attachments.images : [];
    if (!text && !images.length) return;
    const message = { type, text: SLASH_LINE.test(text) ? ` ${text}` : text, images };
    // Cleared at once, so that what is typed next is kept. A failure puts it all back.
    fill(this.report);
    this.#set("");
    if (images.length) this.attachments.set([]);
    this.sent = this.sent
      .then(() => this.#chat.submit(type === "prompt" ? message : { type, text }))
      .catch((error) => {
        this.giveBack({ text, images }, wasShell);
        fill(this.report, callout("error", error.message));
      });
  }

  #set(text, typedBang = false) {
    this.#typedBang = typedBang;
    this.input.value = text;
    this.input.focus();
    this.#changed();
  }

  #changed() {
    this.#keepDraft();
    this.#send.textContent = this.#isShell ? "Run" : "Send";
    this.#offers.update();
  }

  /** The key changes when a new chat gets its session. */
  #keepDraft() {
    sessionStorage.removeItem(this.#draftKey);
    draftImages.delete(this.#draftKey);
    this.#draftKey = this.#chat.draftKey();
    draftImages.set(this.#draftKey, this.attachments.images);
    try {
      sessionStorage.setItem(this.#draftKey, this.input.value);
    } catch {
      fill(this.report, callout("warning", "This text is too long to outlast a reload."));
    }
  }

  #onKey(event) {
    if (event.isComposing || !this.#takes(event)) return;
    event.preventDefault();
    event.stopPropagation();
  }

  #takes({ key, shiftKey }) {
    const isEnter = key === "Enter" && !shiftKey;
    if (this.#offers.takes(key, isEnter)) return true;
    if (isEnter) this.#submit();
    else if (this.#question && key === "Tab" && !shiftKey) this.#question.takeKeys();
    else if (key !== "ArrowUp" || this.input.value) return false;
    else if (!this.#chat.takeBack()) this.giveBack({ text: this.#chat.lastPrompt() });
    return true;
  }
}
