// A project's jobs: those that are scheduled, and those that have ended.

import { get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { watch } from "../lib/live.js";
import { kept, keyed, patch } from "../lib/patch.js";
import { attempt, button, callout, empty, page } from "../lib/widgets.js";
import { JobCard } from "./job.js";
import { jobEditor, unsavedJob } from "./job-editor.js";

const LEAD = "Prompts that run later, once or again and again, while the daemon is running.";
const NONE = "Add a job with New job, or in a chat with `/loop 1h PROMPT` or `/remind 20m TEXT`.";

export async function schedulesPage({ project, signal }) {
  const route = path`/projects/${project.id}/schedules`;
  const [report, adding, list] = [h(".report"), h(".stack"), h(".stack")];
  const refresh = watch(`${route}?all=true`, show, signal);
  const faults = h(".report");
  const showFaults = (it) =>
    patch(
      faults,
      it.faults.map((text) => callout("error", text)),
    );
  const cards = keyed(
    (job) => job.id,
    () => new JobCard(project, route, refresh),
  );
  const add = button("New job", () => attempt(add, report, openEditor), "primary");

  // One list for both kinds, so that a job which ends keeps its card, and the card its focus.
  function show(jobs) {
    const all = cards(jobs);
    const live = jobs.filter((job) => job.state !== "ended" || job.activity).length;
    patch(
      list,
      live ? all.slice(0, live) : h(".card", empty("clock", "Nothing is scheduled", NONE)),
      live < all.length && h("h2.ended", "Ended"),
      all.slice(live),
    );
  }

  async function openEditor() {
    if (!adding.firstChild) {
      const rights = await get(`${route}/defaults`, signal);
      const editor = jobEditor(route, { rights }, closeEditor);
      patch(adding, kept(h("section.card", h("h2", "New job"), editor)));
    }
    adding.querySelector("textarea").focus();
  }

  async function closeEditor(saved) {
    patch(adding);
    add.focus();
    if (!saved) return;
    await refresh();
    document.getElementById(`job-${saved.id}`)?.focus();
  }

  await Promise.all([refresh(), watch(`${route}/attention`, showFaults, signal)()]);
  if (unsavedJob(route)) await openEditor();
  return page("Schedules", LEAD, add, report, faults, adding, list);
}
