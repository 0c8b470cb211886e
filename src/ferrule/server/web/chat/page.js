// The page of one session: it puts the parts together, and carries out what they ask for.

import { get, path, post } from "../lib/api.js";
import { fill, h, icon } from "../lib/dom.js";
import { patch } from "../lib/patch.js";
import { go, here, href, projectName } from "../lib/routes.js";
import { button, callout, empty, errorCallout, iconButton } from "../lib/widgets.js";
import { renameChat, searchChats } from "../search.js";
import { Composer, moveDraft } from "./composer.js";
import { Controls } from "./controls.js";
import { pickRewind, showChanges } from "./history.js";
import { Link } from "./link.js";
import { Returns } from "./returns.js";
import { Scroller } from "./scroller.js";
import { Transcript } from "./transcript.js";
import { Work } from "./work.js";

const WELCOME =
  "Ask a question or describe a change. `/help` lists the commands, and `!` runs one in the shell.";
const CHANGE_THE_LIST = ["prompted", "turn_ended", "asked", "answered", "shown", "renamed"];
const CHANGE_THE_STATE = ["tool_started", "shown", "asked", "configured", "renamed", "turn_ended"];
const GONE = "That chat no longer exists, so this is a new one.";
const ESCAPE_AGAIN_MS = 600;

/** What the last chat had to say about the one that it led to. */
let arrival = "";

export async function chatPage(visit) {
  const { project, projects, signal } = visit;
  const { session } = here();
  if (!session)
    return new Chat(visit, await get(path`/projects/${project.id}/defaults`, signal)).element;
  const state = await get(path`/sessions/${session}`, signal).catch((error) => {
    if (error.status !== 404) throw error;
  });
  if (!state) return startOver(project, session);
  // A link may pair a session with another project than the one that it works in.
  const home = projects.find((it) => it.path === state.workspace) ?? project;
  if (home === project) return new Chat(visit, state).element;
  location.replace(href(home.id, "chat", session));
}

const draftKey = (project, session = "") => `${project.id}.${session}`;

/** Goes from a session that is gone to a new chat, and takes the draft along. */
function startOver(project, session) {
  moveDraft(draftKey(project, session), draftKey(project));
  arrival = GONE;
  location.replace(href(project.id, "chat"));
}

class Chat {
  #visit;
  #defaults;
  #link;
  #composer;
  #scroller;
  #head = h("header.chat-head");
  #trouble = h(".report");
  #work = new Work((prompt_id) => this.#control({ type: "withdraw", prompt_id }));
  #transcript = new Transcript({
    send: (operation) => this.#send(operation),
    run: (line) => this.#run(line),
    typed: (text) => this.#composer.resume(text),
  });
  #controls = new Controls({
    configure: (...operations) => this.#control(...operations),
    run: (line) => this.#run(line),
  });
  #question;
  #returns;
  /** Whether a message was sent from here, so that the session is stored or about to be. */
  #prompted = false;
  /** Events up to this id are a replay. */
  #liveAfter = 0;
  #painting = false;
  #paintMs = 0;
  #escapedAt = -Infinity;

  /** `settings` is a session's state, or for a new chat the project's defaults. */
  constructor(visit, settings) {
    const { project, signal } = (this.#visit = visit);
    const link = (this.#link = new Link(visit, {
      connected: (state) => this.#connected(state),
      receive: (event) => this.#receive(event),
      changed: () => this.#touch(),
      broken: (error) => this.#broken(error),
    }));
    const handedOn = Object.entries(link.handedOn).filter(([, value]) => value !== null);
    this.#defaults = { ...settings, ...Object.fromEntries(handedOn) };
    if (settings.id) link.state = settings;
    const chat = {
      submit: (operation) => this.#submit(operation),
      stop: () => this.#stop(),
      takeBack: () => this.#takeBack(),
      lastPrompt: () => this.#transcript.prompts.at(-1),
      commands: () => link.get("/commands"),
      files: (part) => get(path`/projects/${project.id}/files?q=${part}`, signal),
      mistyped: (text) => post(path`/projects/${project.id}/mentions`, { text }),
      // Only a session knows whether its model can see.
      attached: () => link.route().catch(() => {}),
      chooseModel: () => this.#controls.chooseModel(link.state.model),
      // A session that is not stored may never be seen again, so its draft is the new chat's.
      draftKey: () => draftKey(project, link.state?.stored || this.#prompted ? link.state.id : ""),
    };
    this.#composer = new Composer(chat, this.#controls.element);
    if (arrival) fill(this.#composer.report, callout("info", arrival));
    arrival = "";
    this.element = this.#layout();
    document.addEventListener("keydown", (event) => this.#onKey(event), { signal });
    if (settings.id) link.attach(settings);
    this.#paint();
  }

  #layout() {
    const { element, panels } = this.#transcript;
    const name = projectName(this.#visit.project, this.#visit.projects);
    const welcome = empty("chat", `What shall we do in ${name}?`, WELCOME);
    this.#scroller = new Scroller(element, welcome, this.#work.element);
    const dock = h(
      ".dock.column",
      this.#trouble,
      panels,
      this.#composer.element,
      this.#controls.status,
    );
    const withFiles = (take) => (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      take?.([...event.dataTransfer.files]);
    };
    const ondrop = withFiles((files) => this.#composer.attachments.add(files));
    return h(
      ".chat",
      { ondragover: withFiles(), ondrop },
      this.#head,
      this.#scroller.element,
      dock,
    );
  }

  // What the user does

  async #submit(operation) {
    if (operation.type !== "command") return this.#send(operation);
    if (operation.text === "/resume") return searchChats(this.#visit.project);
    if (operation.text === "/rewind") return this.#pickRewind();
    // With no model that works, a session opens only if it is given one.
    const model = /^\/model\s+(\S+)$/.exec(operation.text)?.[1];
    await this.#link
      .route()
      .catch((error) => (model ? this.#link.route({ model }) : Promise.reject(error)));
    const ref = crypto.randomUUID();
    this.#work.commands.set(ref, operation.text);
    try {
      await this.#send({ ...operation, ref });
    } catch (error) {
      this.#work.commands.delete(ref);
      throw error;
    } finally {
      this.#touch();
    }
  }

  async #send(operation) {
    this.#scroller.toEnd();
    await this.#deliver(operation);
    this.#prompted ||= operation.type === "prompt";
    this.#touch();
  }

  async #deliver(operation) {
    await this.#link.route();
    await this.#returns.sending(operation, () => this.#link.send(operation));
  }

  #run(text) {
    this.#report(this.#submit({ type: "command", text }));
  }

  #control(...operations) {
    this.#report(Promise.all(operations.map((it) => this.#deliver(it))));
  }

  #report(sending) {
    sending.catch((error) => fill(this.#composer.report, errorCallout(error)));
  }

  #takeBack() {
    const [prompt_id] = this.#work.waiting;
    if (prompt_id) this.#control({ type: "withdraw", prompt_id });
    return Boolean(prompt_id);
  }

  /** A message that was left waiting would start the next turn. */
  async #stop() {
    await this.#composer.sent;
    // One that has just been delivered is refused, which is as good.
    for (const prompt_id of (await this.#link.get("")).waiting.toReversed())
      await this.#deliver({ type: "withdraw", prompt_id }).catch(() => {});
    await this.#link.send({ type: "interrupt" });
  }

  #pickRewind() {
    if (this.#work.busy) throw new Error("Something is running. Stop it, and then you can rewind.");
    return pickRewind(this.#link, (line) => this.#run(line));
  }

  #onKey(event) {
    const { key, target, timeStamp, repeat, isComposing, defaultPrevented } = event;
    if (key !== "Escape" || repeat || isComposing || defaultPrevented) return;
    // There, Esc closes something, or would throw away a half-written answer.
    if (document.querySelector("dialog") || target.matches(".question :is(input, textarea)"))
      return;
    // Otherwise the same press would close the rewind picker.
    event.preventDefault();
    const again = timeStamp - this.#escapedAt < ESCAPE_AGAIN_MS;
    const { busy } = this.#work;
    this.#escapedAt = busy || again ? -Infinity : timeStamp;
    if (busy) this.#report(this.#stop());
    else if (again && this.#transcript.prompts.length) this.#pickRewind();
  }

  // What the session does

  #connected({ id, last_event_id, running }) {
    this.#liveAfter ||= last_event_id;
    this.#returns ??= new Returns(id, last_event_id);
    this.#work.reset(running);
    fill(this.#trouble);
    this.#touch();
  }

  #broken(error) {
    const { state } = this.#link;
    if ((!error || error.status === 404) && !state.stored && !this.#transcript.hasBegun) {
      this.#link.handOn(state);
      return startOver(this.#visit.project, state.id);
    }
    const again = (label) => button(label, () => this.#link.resume());
    const anew = button("New chat", () => go(this.#visit.project.id, "chat"));
    const closed = callout("info", "This session was closed.", again("Resume"));
    fill(this.#trouble, error ? callout("error", error.message, again("Try again"), anew) : closed);
  }

  #receive(event) {
    const [undelivered, rewound] = [this.#work.apply(event), this.#transcript.apply(event)];
    this.#touch();
    if (undelivered || rewound) this.#giveBack(undelivered ?? rewound, event);
    if (["turn_ended", "shown"].includes(event.type) && this.#work.idle) this.#returns.idle(event);
    if (event.id <= this.#liveAfter) return;
    // Another tab's `/new` or `/quit` is not meant for this one.
    if (event.type === "leave" && this.#work.commands.size) this.#report(this.#leave(event));
    if (CHANGE_THE_LIST.includes(event.type)) this.#visit.shell.refreshChats();
    // A close also interrupts, and a request for the state would undo the close.
    const mayBeClosing = event.stopped === "interrupted" || event.failed;
    if (CHANGE_THE_STATE.includes(event.type) && !mayBeClosing) this.#link.refresh();
  }

  #giveBack(prompt, event) {
    if (!this.#returns.claims(event)) return;
    this.#composer.giveBack(prompt);
    if (event.type === "withdrawn" && !event.prompt_id) this.#composer.offerAsMessage();
  }

  async #leave({ to, session_id }) {
    await this.#link.leave(to);
    if (to === "fork") arrival = "This is a copy. The original is under Recent chats, as it was.";
    go(this.#visit.project.id, "chat", session_id);
  }

  // Drawing

  /** Asks for a frame. A slow one earns a pause, so that a long reply leaves time for keys. */
  #touch() {
    if (this.#painting) return;
    this.#painting = true;
    setTimeout(() => requestAnimationFrame(() => this.#paint()), 3 * this.#paintMs);
  }

  #paint() {
    const [transcript, start] = [this.#transcript, performance.now()];
    const { question, calls, statuses } = transcript;
    this.#painting = false;
    transcript.paint();
    this.#work.paint({ explained: question || calls.size > 0, calls });
    const { model, images = true } = this.#link.state ?? {};
    this.#composer.show({ busy: this.#work.busy, question, blindModel: !images && model });
    this.#controls.show(this.#link.state ?? this.#defaults, statuses);
    this.#scroller.show({ asking: Boolean(question) });
    this.#paintHead();
    // A question never takes the focus. One that had it has left the page, so the editor gets it.
    if (this.#question && !this.#question.isConnected && document.activeElement === document.body)
      this.#composer.resume();
    this.#question = question;
    this.#paintMs = performance.now() - start;
  }

  #paintHead() {
    const [link, { prompts, firstScheduled, hasBegun }] = [this.#link, this.#transcript];
    const first = prompts[0] ?? firstScheduled;
    const title = link.state?.title || first?.slice(0, 80).replace(/\s+/g, " ").trim();
    const rename = () => renameChat(link.state.id, title);
    const action = (picture, label, onclick, disabled) =>
      h(
        "button.button.quiet",
        { type: "button", "aria-label": label, title: label, disabled, onclick },
        icon(picture),
        h("span", label),
      );
    const { busy } = this.#work;
    patch(
      this.#head,
      h("h1", title || "New chat"),
      title && iconButton("pencil", "Rename", rename),
      hasBegun &&
        h(
          ".actions",
          action("diff", "Changes", () => showChanges(link)),
          action("rewind", "Rewind", () => this.#pickRewind(), busy || !prompts.length),
          action("fork", "Fork", () => this.#run("/fork"), busy),
        ),
    );
  }
}
