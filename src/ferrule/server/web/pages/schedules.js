import { get, path, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { href } from "../lib/routes.js";
import {
  attempt,
  badge,
  button,
  callout,
  confirm,
  empty,
  facts,
  load,
  page,
} from "../lib/widgets.js";

const TONES = { active: "good", ok: "good", paused: "warn", held: "warn", failed: "bad" };
const ADVICE = {
  held: "This job was not made on this machine, so it does not fire. Review it with `ferrule trust`.",
  paused: "Paused after three failed runs in a row.",
};
const REFRESH_MS = 5000;

export async function schedulesPage({ project, signal }) {
  const route = path`/projects/${project.id}/schedules`;
  const list = h(".stack");
  let shown;

  function show(jobs) {
    if (shown === JSON.stringify(jobs)) return;
    shown = JSON.stringify(jobs);
    const advice =
      'Add a job with `ferrule schedule add "0 3 * * *" PROMPT`, or in a chat with `/loop --durable 1h PROMPT`.';
    const none = h(".card", empty("clock", "Nothing is scheduled", advice));
    fill(list, jobs.length ? jobs.map((job) => jobCard(job, project, route, show)) : none);
  }

  show(await get(route, signal));
  const timer = setInterval(() => get(route, signal).then(show, () => {}), REFRESH_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  return page(
    "Schedules",
    "Durable jobs. The daemon fires them, each with the permissions it was stored with.",
    null,
    list,
  );
}

function jobCard(job, project, route, show) {
  const report = h(".report");
  const act = (verb) => post(route + path`/${job.id}/${verb}`).then(show);
  const resume = (event) => attempt(event.target, report, () => act("resume"));
  const cancel = async (event) =>
    (await confirm("Cancel this job?", "Cancel job", h("p.clamp", job.prompt))) &&
    attempt(event.target, report, () => act("cancel"));
  const { model, perms, gate, allow } = job.rights;
  const rights = [perms, gate !== null && `gate ${gate}`, ...allow.map((it) => `may run ${it}`)];
  return h(
    "article.card.job",
    h("header.card-head", h("h2.clamp", job.prompt), badge(job.state, TONES[job.state])),
    ADVICE[job.state] && callout("warning", ADVICE[job.state]),
    facts([
      ["When", [h("code", job.when), ` ${job.zone}`]],
      ["Next", moment(job.next, job.zone)],
      ["Expires", moment(job.expires, job.zone)],
      ["Permissions", rights.filter(Boolean).join(", ")],
      ["Model", model],
      ["Id", h("code", job.id)],
    ]),
    job.last_run
      ? [run(job.last_run, job, project), history(job, project, route)]
      : h("p.muted", "It has not run yet."),
    report,
    h(
      ".actions",
      job.state === "paused" && button("Resume", resume, "primary"),
      button("Cancel job", cancel, "danger"),
    ),
  );
}

function history(job, project, route) {
  const runs = h(".stack");
  async function earlier() {
    const all = (await get(route + path`/${job.id}/log`)).slice(0, -1).reverse();
    return all.length ? all.map((it) => run(it, job, project)) : h("p.muted", "None.");
  }
  const ontoggle = (event) => event.target.open && load(runs, earlier);
  return h("details.more", { ontoggle }, h("summary", "Earlier runs"), runs);
}

function run({ time, outcome, text, session_id }, job, project) {
  const chat = session_id && h("a", { href: href(project.id, "chat", session_id) }, "Open chat");
  return h(
    ".run",
    h("header", badge(outcome, TONES[outcome]), h("span.muted", moment(time, job.zone)), chat),
    text && h("p", text),
  );
}

function moment(text, timeZone) {
  const style = { dateStyle: "medium", timeStyle: "short", timeZone };
  return text && (Date.parse(text) ? new Date(text).toLocaleString(undefined, style) : text);
}
