// Where the user types. Enter sends, and Shift+Enter makes a line, as Enter does on a touch screen.
// What was not sent comes back.

import { fill, h } from "../lib/dom.js";
import { dropDraft, keepDraft, readDraft } from "../lib/drafts.js";
import { patch } from "../lib/patch.js";
import { attempt, button, callout, errorCallout } from "../lib/widgets.js";
import { Attachments } from "./attachments.js";
import { Offers } from "./offers.js";

// `!ls` and `![ -f a ]` match. A Markdown image, `!!!` and `!= 0` do not.
const SHELL_LINE = /^!\s*([^\s!?=[]|\[\[?\s(?![^\]]*\]\())/;
// `/skills pdf` matches. `/etc/hosts is wrong` does not, and nor does a line after a space.
const SLASH_LINE = /^\/[^\s/]+(\s|$)/;
const KEYED = ["insertText", "insertCompositionText"];

/** Unsent images, by draft, for those that are too large for the browser's storage. */
const draftImages = new Map();
const imagesOf = (key) => draftImages.get(key) ?? readDraft(`${key}.images`) ?? [];

function keepImages(key, images) {
  draftImages.set(key, images);
  return keepDraft(`${key}.images`, images);
}

/** Puts one chat's draft before another's. */
export function moveDraft(from, to) {
  const text = [from, to]
    .map((key) => readDraft(key)?.text)
    .filter(Boolean)
    .join("\n");
  keepDraft(to, { ...(readDraft(from) ?? readDraft(to)), text });
  keepImages(to, [from, to].flatMap(imagesOf));
  dropDraft(from);
  keepImages(from, []);
}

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
    changed: () => this.#imagesChanged(),
    refuse: (text) => this.report.append(callout("error", text)),
  });
  #stop = button("Stop", () => attempt(this.#stop, this.report, this.#chat.stop));
  #send = button("Send", () => this.#submit(), "primary");
  #unseen = h(".report");
  #blindModel;
  /** The text whose `@paths` the user has been warned of. Sending it again overrules that. */
  #doubted;
  #chat;
  #offers;
  #question;
  #draftKey;
  #editAt = 0;
  /** The first character is a `!` that came from its own key. */
  #typedBang = false;

  /**
   * `chat` has `submit(operation)`, `stop()`, `takeBack()`, `lastPrompt()`, `draftKey()`,
   * `mistyped(text)`, `attached()`, `chooseModel()`, and what `Offers` needs. `controls` stand
   * under the text.
   */
  constructor(chat, controls) {
    this.#chat = chat;
    this.#offers = new Offers(this.input, chat, (text) => this.resume(text));
    const { element, control } = this.attachments;
    const row = h(".tools", control, controls, h(".actions", this.#stop, this.#send));
    const entry = h(".entry", element, this.input, row);
    this.element = h(".composer", this.report, this.#unseen, this.#offers.element, entry);
    this.#draftKey = chat.draftKey();
    const { text = "", typedBang = false } = readDraft(this.#draftKey) ?? {};
    [this.input.value, this.#typedBang] = [text, typedBang];
    this.attachments.set(imagesOf(this.#draftKey));
    this.show({});
  }

  /** `question` is the card of the open question, to which Tab leads. */
  show({ busy, question, blindModel }) {
    [this.#question, this.#blindModel] = [question, blindModel];
    this.#warnOfBlindness();
    if (!busy && document.activeElement === this.#stop) this.resume();
    this.#stop.hidden = !busy;
    const invitation = busy ? "Type to steer the turn" : "Ask, / for commands, @ for files";
    const answering = `${TOUCH.matches ? "Tap an answer" : "Tab to answer"}, or type a message`;
    this.input.placeholder = question ? answering : invitation;
    if (this.#draftKey !== this.#chat.draftKey()) this.#moveDraft();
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
    // The first line keeps its indent.
    const [text, wasShell] = [this.input.value.replace(/^\s*\n/, "").trimEnd(), this.#isShell];
    const images = type === "prompt" ? this.attachments.images : [];
    if (!text && !images.length) return;
    const message = { type, text: SLASH_LINE.test(text) ? ` ${text}` : text, images };
    // Cleared at once, so that what is typed next is kept. A failure puts it all back.
    fill(this.report);
    this.#set("");
    if (images.length) this.attachments.set([]);
    this.sent = this.sent
      .then(() => type === "prompt" && this.#checkMentions(text))
      .then(() => this.#chat.submit(type === "prompt" ? message : { type, text }))
      .catch((error) => {
        this.giveBack({ text, images }, wasShell);
        fill(this.report, error.warnings ?? errorCallout(error));
      });
  }

  async #checkMentions(text) {
    if (!text.includes("@") || text === this.#doubted) return;
    const slips = Object.entries(await this.#chat.mistyped(text));
    if (!slips.length) return;
    this.#doubted = text;
    const warning = ([written, path]) => {
      const mend = ({ currentTarget }) => {
        const right = path.includes(" ") ? `@"${path}"` : `@${path}`;
        this.#set(
          this.input.value
            .replaceAll(`@"${written}"`, `@${written}`)
            .split(`@${written}`)
            .join(right),
        );
        currentTarget.parentNode.remove();
      };
      const said = `Not sent: there is no \`${written}\` to attach. Correct it, or send again to keep it as a word.`;
      return callout("warning", said, path && button(`Use @${path}`, mend));
    };
    throw Object.assign(new Error("A path is mistyped."), { warnings: slips.map(warning) });
  }

  #warnOfBlindness() {
    const model = this.attachments.images.length > 0 && this.#blindModel;
    const said = `${model} cannot see images. Switch the model, or the image is left out.`;
    patch(
      this.#unseen,
      model && callout("warning", said, button("Switch model", this.#chat.chooseModel)),
    );
  }

  #imagesChanged() {
    const { images } = this.attachments;
    if (!keepImages(this.#draftKey, images))
      fill(this.report, callout("warning", "These images are too large to outlast a reload."));
    if (images.length) this.#chat.attached();
    this.#warnOfBlindness();
    this.#changed();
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

  /** The key changes when a new chat's session is stored. */
  #moveDraft() {
    moveDraft(this.#draftKey, this.#chat.draftKey());
    this.#draftKey = this.#chat.draftKey();
  }

  #keepDraft() {
    if (!keepDraft(this.#draftKey, { text: this.input.value, typedBang: this.#typedBang }))
      fill(this.report, callout("warning", "This text is too long to outlast a reload."));
  }

  #onKey(event) {
    if (event.isComposing || !this.#takes(event)) return;
    event.preventDefault();
    event.stopPropagation();
  }

  #takes({ key, shiftKey, ctrlKey, metaKey }) {
    const isEnter = key === "Enter" && (ctrlKey || metaKey || !(shiftKey || TOUCH.matches));
    if (this.#offers.takes(key, isEnter)) return true;
    if (isEnter) this.#submit();
    else if (this.#question && key === "Tab" && !shiftKey) this.#question.takeKeys();
    else if (key !== "ArrowUp" || this.input.value) return false;
    else if (!this.#chat.takeBack()) this.giveBack({ text: this.#chat.lastPrompt() });
    return true;
  }
}
