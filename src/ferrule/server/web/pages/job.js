// One job: what it is, what it may do, how it has fared, and what can be done to it.

import { get, path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { kept, patch } from "../lib/patch.js";
import { href } from "../lib/routes.js";
import { attempt, badge, button, callout, confirm, count, facts, moment } from "../lib/widgets.js";
import { jobEditor, unsavedJob } from "./job-editor.js";
import { runEntry } from "./job-run.js";

const LONGEST_TITLE = 80;
const STANDINGS = {
  active: ["Active", "good"],
  paused: ["Paused", "warn"],
  held: ["Held", "warn"],
  due: ["Due"],
  running: ["Running", "good"],
  waiting: ["Waits for you", "warn"],
  stopping: ["Stopping"],
  done: ["Done"],
  expired: ["Expired"],
  cancelled: ["Cancelled"],
  closed: ["Ended with its chat"],
  unlisted: ["Not in the schedule file", "warn"],
  ended: ["Ended"],
};
const WARNINGS = {
  held: "This job came with the project or was changed in its file. It does not run until you trust it.",
  paused: "Paused after three failed runs in a row.",
};
const SANDBOXES = {
  warn: "On, where the system has one",
  strict: "Required",
  off: "Off: commands can reach all that you can",
};

export class JobCard {
  element = h("article.card.job", { tabindex: -1 });
  #report = kept(h(".report"));
  #runs = h(".stack");
  #earlier = kept(
    h(
      "details.more",
      { ontoggle: () => this.#loadRuns() },
      h("summary", "Earlier runs"),
      this.#runs,
    ),
  );
  #editor = null;
  #requests = 0;
  #project;
  #route;
  #refresh;
  #job;

  /** `route` leads to the project's schedules. */
  constructor(project, route, refresh) {
    [this.#project, this.#route, this.#refresh] = [project, route, refresh];
  }

  show(job) {
    if (JSON.stringify(job) === JSON.stringify(this.#job)) return;
    this.#job = job;
    this.element.id = `job-${job.id}`;
    if (!this.#editor && unsavedJob(this.#route, job.id)) this.#openEditor();
    this.#draw();
    this.#loadRuns();
  }

  #draw() {
    const job = this.#job;
    const title = titleOf(job);
    const hadFocus = this.element.contains(document.activeElement);
    const marks = [
      job.rights.sandbox === "off" && badge("No sandbox", "bad"),
      badge(...STANDINGS[job.activity ?? job.ended ?? job.state]),
    ];
    const description = !this.#editor && [
      job.prompt && title !== job.prompt && h("p.block", { tabindex: 0 }, job.prompt),
      job.prompt &&
        h(
          ".fields",
          facts(this.#times()),
          job.durable && job.state !== "ended" && facts(rightsOf(job)),
        ),
    ];
    patch(
      this.element,
      h("header.card-head", h("h2", title), h(".name", marks)),
      WARNINGS[job.state] && callout("warning", WARNINGS[job.state]),
      description || this.#editor,
      job.last_run
        ? runEntry(job.last_run, job, this.#project, { isLast: true })
        : job.state !== "held" &&
            h("p.muted", job.state === "ended" ? "It never ran." : "It has not run yet."),
      job.runs > 1 && this.#earlier,
      this.#report,
      h(".actions", this.#actions()),
    );
    if (hadFocus && !this.element.contains(document.activeElement))
      this.element.focus({ preventScroll: true });
  }

  #times() {
    const { id, when, zone, next, expires, state, activity, durable, session } = this.#job;
    const chat = h("a", { href: href(this.#project.id, "chat", session) }, "its chat");
    const place = durable
      ? ["In ", chat, " while that is open, else in a new one"]
      : ["In ", chat, ", with its permissions. It ends when that chat is closed"];
    return [
      ["When", [h("code", when), ` ${zone}`]],
      [
        "Next",
        activity === "due" ? `Now${session && ", once its chat is idle"}` : moment(next, zone),
      ],
      ["Expires", state !== "ended" && moment(expires, zone)],
      ["Runs", state !== "ended" && state !== "held" && session && place],
      ["Id", h("code", id)],
    ];
  }

  #actions() {
    const { state, activity, prompt } = this.#job;
    const action = (label, act, look) => {
      const onclick = (event) => attempt(event.currentTarget, this.#report, act);
      // With a key, a button never turns into another one under the pointer.
      const control = button(label, onclick, look);
      control.setAttribute("key", label);
      return control;
    };
    const edit = (label) => !this.#editor && prompt && action(label, () => this.#edit());
    const stop =
      ["running", "waiting"].includes(activity) && action("Stop run", () => this.#do("stop"));
    const cancel = action("Cancel job", () => this.#cancel(), "danger");
    if (state === "held") return [action("Trust job", () => this.#trust(), "primary"), cancel];
    if (state === "ended" && activity) return stop;
    if (state === "ended")
      return [edit("Schedule again"), action("Remove", () => this.#forget(), "danger")];
    return [
      state === "paused" && action("Resume", () => this.#do("resume"), "primary"),
      activity ? stop : action("Run now", () => this.#do("run")),
      edit("Edit"),
      cancel,
    ];
  }

  async #do(verb, body) {
    await post(this.#route + path`/${this.#job.id}/${verb}`, body);
    await this.#refresh();
  }

  async #cancel() {
    const effect = "It does not run again, and a run that is under way is stopped.";
    if (await this.#agrees("Cancel this job?", "Cancel job", effect)) await this.#do("cancel");
  }

  async #forget() {
    const effect = "The job and its list of runs are removed. Their chats are kept.";
    if (await this.#agrees("Remove this job?", "Remove", effect)) await this.#do("forget");
  }

  async #trust() {
    const { digest } = this.#job;
    const effect = "It will run with nobody watching, with the permissions on its card.";
    if (await this.#agrees("Trust this job?", "Trust job", effect))
      await this.#do("trust", { digest });
  }

  #agrees(question, label, effect) {
    return confirm(question, label, h("p", h("strong", titleOf(this.#job))), h("p", effect));
  }

  #edit() {
    this.#openEditor();
    this.#draw();
    this.#editor.querySelector("textarea").focus();
  }

  #openEditor() {
    const close = async (saved) => {
      this.#editor = null;
      this.#draw();
      if (saved) await this.#refresh();
    };
    this.#editor = kept(jobEditor(this.#route, this.#job, close));
  }

  async #loadRuns() {
    if (!this.#earlier.open) return;
    const [job, mine] = [this.#job, ++this.#requests];
    const entries = await get(this.#route + path`/${job.id}/log`).then(
      (all) =>
        all
          .filter((run) => run.outcome !== "expired")
          .slice(0, -1)
          .reverse()
          .map((run) => runEntry(run, job, this.#project)),
      (error) => callout("error", error.message),
    );
    if (mine === this.#requests) patch(this.#runs, entries);
  }
}

/** A record of version 1 has no prompt once its job has ended. */
function titleOf({ id, prompt }) {
  const [first] = prompt.split("\n");
  if (first.length <= LONGEST_TITLE) return first || `Job ${id}`;
  return `${first.slice(0, LONGEST_TITLE).replace(/\s+\S*$/, "")}…`;
}

/** All that could let a job do more, since trusting a held one approves it. */
function rightsOf({ rights }) {
  const rules = (all) =>
    all.length > 0 && all.map((it, index) => [index > 0 && " ", h("code", it)]);
  const list = (...parts) => parts.filter(Boolean).join(", ");
  const { perms, gate, timeout, max_steps, max_cost, model, base_url, effort } = rights;
  return [
    ["Permissions", list(perms, gate !== null && `gate ${gate}`)],
    ["Allowed", rules(rights.allow)],
    ["Must ask", rules(rights.ask)],
    ["Denied", rules(rights.deny)],
    ["Sandbox", list(SANDBOXES[rights.sandbox], !rights.sandbox_net && "no network")],
    ["Timeout", timeout ? `${timeout.toLocaleString("en")} s` : "None"],
    ["Limits", list(count(max_steps, "step"), max_cost && `$${max_cost}`)],
    ["Model", list(model, base_url && `at ${base_url}`, effort && `effort ${effort}`)],
  ];
}
