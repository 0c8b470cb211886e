// The form that adds a job, changes one, or schedules an ended one again.

import { get, path, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { button, field, form, moment, textInput } from "../lib/widgets.js";

export const LABELS = {
  perms: "Permissions",
  allow: "Allowed",
  sandbox: "Sandbox",
  gate: "Gate",
  model: "Model",
  effort: "Effort",
  timeout: "Timeout",
  max_steps: "Step limit",
  max_cost: "Cost limit",
};
const PERMS = {
  ask: "ask: only allowed commands",
  auto: "auto: sandboxed commands",
  allow: "allow: most things",
  yolo: "yolo: everything",
};
const SANDBOXES = { warn: "On", strict: "Required", off: "Off" };
const GATES = { "": "Default", 0: "0: read", 1: "1: write", 2: "2: run", 3: "3: unsandboxed" };
const EFFORTS = ["off", "low", "medium", "high", "xhigh", "max"];
const WHEN = "`in 10m`, `at 17:30`, `every 1h`, or cron fields such as `0 9 * * 1-5`.";
const IN_A_CHAT = "With other permissions, model or limits, the job no longer runs in its chat.";
const UNATTENDED = "Nobody is there to ask, so a call that would need an answer fails the run.";

/**
 * For a new job, `job` has only `rights`. `close(saved)` is called with the job as it now is, or
 * with nothing if the user left the form.
 */
export function jobEditor(route, job, close) {
  const isNew = !job.id;
  const startsAnew = isNew || job.state === "ended";
  const prompt = h("textarea.words", { required: true, rows: 4 });
  prompt.value = job.prompt ?? "";
  const when = textInput({ required: true, value: job.when, oninput: preview });
  const ownZone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const zone = textInput({ value: job.zone ?? ownZone, oninput: preview });
  const expires = textInput({ placeholder: startsAnew ? "7d" : "Unchanged" });
  const times = h("small.times", { role: "status" });
  // A job that ends with its chat has that chat's permissions.
  const rights =
    job.durable === false ? null : rightsFields(job.rights, job.session ? IN_A_CHAT : UNATTENDED);
  let previews = 0;

  const newTime = () => (startsAnew || when.value.trim() !== job.when ? when.value.trim() : null);

  async function preview() {
    const [mine, query] = [++previews, path`/times?when=${when.value}&zone=${zone.value.trim()}`];
    // Half-typed text is no mistake yet. Saving names what is wrong with it.
    const found = newTime() ? await get(route + query).catch(() => []) : [];
    const named = found.map((it) => moment(it, zone.value.trim() || undefined));
    if (mine === previews) fill(times, named.length > 0 && `Runs ${named.join(" · ")}`);
  }

  async function save() {
    const body = {
      prompt: prompt.value,
      when: newTime(),
      expires: expires.value.trim() || null,
      rights: rights?.changes(),
      ...(isNew && { zone: zone.value.trim() || null }),
    };
    await close(await post(isNew ? route : route + path`/${job.id}/edit`, body));
  }

  const editor = form(
    startsAnew ? "Schedule" : "Save",
    save,
    field("Prompt", prompt),
    field("When", when, isNew ? WHEN : `${WHEN} In ${job.zone}.`),
    times,
    h(
      ".fields",
      field("Expires", expires, "If it recurs: a time from now such as `30d`, or `never`."),
      isNew && field("Time zone", zone),
    ),
    rights?.element,
  );
  editor.lastChild.append(button("Discard", () => close()));
  // The browser cannot point at a field that is folded away.
  editor.addEventListener(
    "invalid",
    (it) => it.target.closest("details")?.setAttribute("open", ""),
    true,
  );
  preview();
  return editor;
}

function rightsFields(stored, note) {
  const number = (name, attributes) =>
    textInput({ type: "number", value: stored[name], placeholder: "None", ...attributes });
  const efforts = { "": "Default", ...Object.fromEntries(EFFORTS.map((it) => [it, it])) };
  const controls = {
    perms: select(PERMS, stored.perms),
    sandbox: select(SANDBOXES, stored.sandbox),
    gate: select(GATES, stored.gate),
    allow: h("textarea", { rows: 2, spellcheck: "false" }),
    model: textInput({ value: stored.model, placeholder: "Default" }),
    effort: select(efforts, stored.effort),
    timeout: number("timeout", { min: 0.001, step: "any" }),
    max_steps: number("max_steps", { min: 1, max: 1_000_000, required: true, placeholder: "" }),
    max_cost: number("max_cost", { min: 0.0001, step: "any" }),
  };
  controls.allow.value = stored.allow.join("\n");
  const read = (name) => {
    const text = controls[name].value.trim();
    if (name === "allow") return text.split(/\s*\n\s*/).filter(Boolean);
    const isNumber = name === "gate" || controls[name].type === "number";
    return text === "" ? null : isNumber ? Number(text) : text;
  };
  const changes = () =>
    Object.fromEntries(
      Object.keys(controls)
        .map((name) => [name, read(name)])
        .filter(([name, value]) => JSON.stringify(value) !== JSON.stringify(stored[name])),
    );
  const of = (name, hint) => field(LABELS[name], controls[name], hint);
  const element = h(
    ".stack",
    h(".fields", of("perms"), of("sandbox")),
    of("allow", `A rule on each line, such as \`pytest\` or \`git commit\`. ${note}`),
    h(
      "details.more",
      h("summary", "Model and limits"),
      h(
        ".fields",
        of("model", "As `PROVIDER/NAME`."),
        of("effort"),
        of("timeout", "In seconds, for each run."),
        of("gate"),
        of("max_steps"),
        of("max_cost", "In dollars, for each run."),
      ),
    ),
  );
  return { element, changes };
}

function select(choices, chosen) {
  const option = (value) =>
    h("option", { value, selected: value === String(chosen ?? "") }, choices[value]);
  // An object lists its numbers first.
  const values = Object.keys(choices).toSorted((a, b) => (b === "") - (a === ""));
  return h("select", values.map(option));
}
