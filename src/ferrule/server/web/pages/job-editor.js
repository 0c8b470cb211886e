// The form that adds a job, changes one, or schedules an ended one again.

import { get, path, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { dropDraft, followFields, keepDraft, readDraft } from "../lib/drafts.js";
import { button, confirm, facts, field, form, moment, textInput } from "../lib/widgets.js";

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
const EXPIRES_SOON = ", and then expires. Set Expires to keep it longer.";
const IN_A_CHAT = "With other permissions, model or limits, the job no longer runs in its chat.";
const UNATTENDED = "Nobody is there to ask, so a call that would need an answer fails the run.";

/** The form that the user left unsaved: for the job with this id, or else for a new one. */
export const unsavedJob = (route, id = "") => readDraft(`${route}/${id}`);

/**
 * For a new job, `shown` has only `rights`. `closed(saved)` is called with the job as it now is,
 * or with nothing if the user discarded the form.
 */
export function jobEditor(route, shown, closed) {
  const draftKey = `${route}/${shown.id ?? ""}`;
  const { job, values } = readDraft(draftKey) ?? { job: shown };
  const isNew = !job.id;
  const startsAnew = isNew || job.state === "ended";
  const prompt = h("textarea.words", { required: true, rows: 4 });
  prompt.value = job.prompt ?? "";
  const when = textInput({ required: true, value: job.when, oninput: preview });
  const ownZone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const zone = textInput({ value: job.zone ?? ownZone, oninput: preview });
  const expires = textInput({ placeholder: startsAnew ? "7d" : "Unchanged", oninput: preview });
  const times = h("small.times", { role: "status" });
  // A job that ends with its chat has that chat's permissions.
  const rights =
    job.durable === false ? null : rightsFields(job.rights, job.session ? IN_A_CHAT : UNATTENDED);
  let previews = 0;

  const newTime = () => (startsAnew || when.value.trim() !== job.when ? when.value.trim() : null);

  async function preview() {
    const [mine, place, of] = [++previews, zone.value.trim(), startsAnew ? "" : job.id];
    const query = path`/times?when=${newTime() ?? ""}&zone=${place}&job=${of}&expires=`;
    // Half-typed text is no mistake yet. Saving names what is wrong with it.
    const ask = (until) => get(route + query + encodeURIComponent(until)).catch(() => []);
    const isAsked = newTime() || (of && expires.value.trim());
    const [found, endless] = isAsked
      ? await Promise.all([expires.value, "never"].map(ask))
      : [[], []];
    const named = (all) => all.map((it) => moment(it, place || undefined)).join(" · ");
    const runs = `Runs ${named(found)}${found.length < endless.length ? EXPIRES_SOON : ""}`;
    const tooLate = `It is first due on ${named(endless.slice(0, 1))}. Set Expires to a later time.`;
    if (mine === previews) fill(times, endless.length > 0 && (found.length ? runs : tooLate));
  }

  function close(saved) {
    dropDraft(draftKey);
    return closed(saved);
  }

  async function save() {
    // What is left out stays, even if it has been changed elsewhere.
    const body = {
      prompt: prompt.value.trim() === job.prompt ? null : prompt.value,
      when: newTime(),
      expires: expires.value.trim() || null,
      rights: rights?.changes(),
      ...(isNew && { zone: zone.value.trim() || null }),
    };
    if (isNew) return close(await post(route, body));
    const now = (await get(`${route}?all=true`)).find((it) => it.id === job.id);
    if (!now) throw new Error("This job has been removed, so nothing was saved.");
    if (!(await agreesToReplace(job, now, body))) return;
    body.seen = { digest: now.digest, ended: now.state === "ended" };
    await close(await post(route + path`/${job.id}/edit`, body));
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
  followFields(editor, values, (typed) => keepDraft(draftKey, { job, values: typed }));
  preview();
  return editor;
}

/** Asks if saving would start an ended job, or replace what was changed since the form opened. */
async function agreesToReplace(opened, now, body) {
  if (now.state === "ended" && opened.state !== "ended") {
    const effect = h("p", "It ended after you opened this form. Saving would make it run again.");
    if (!(await confirm("This job has ended", "Schedule it again", effect))) return false;
  }
  const labels = { prompt: "Prompt", when: "When", expires: "Expires", ...LABELS };
  const valueOf = (job, name) => [job[name] ?? job.rights[name] ?? "None"].flat().join("\n");
  const isSent = (name) => body[name] || Object.hasOwn(body.rights ?? {}, name);
  const newer = Object.keys(labels)
    .filter((name) => isSent(name) && valueOf(now, name) !== valueOf(opened, name))
    .map((name) => [labels[name], h("p.block", valueOf(now, name))]);
  const effect = h("p", "Saving replaces what it now has:");
  return (
    !newer.length || confirm("This job was changed elsewhere", "Save anyway", effect, facts(newer))
  );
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
