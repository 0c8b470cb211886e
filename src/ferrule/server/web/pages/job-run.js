// One run of a job: its outcome, what it said, and the way to its chat.

import { h } from "../lib/dom.js";
import { href } from "../lib/routes.js";
import { badge, moment, spinner } from "../lib/widgets.js";
import { LABELS } from "./job-editor.js";

const OUTCOMES = {
  started: ["Running", "good"],
  waiting: ["Waits for your answer", "warn"],
  ok: ["Succeeded", "good"],
  failed: ["Failed", "bad"],
  interrupted: ["Stopped"],
  unanswered: ["Not answered", "warn"],
};
const CUT_SHORT = ["Cut short", "warn"];

export function runEntry({ time, outcome, text, session_id }, job, project, { isLast } = {}) {
  const isOpen = ["started", "waiting"].includes(outcome);
  // A crash leaves a run open.
  const goesOn = isOpen && isLast && ["running", "waiting", "stopping"].includes(job.activity);
  const chat = { href: href(project.id, "chat", session_id) };
  const waits = goesOn && outcome === "waiting";
  return h(
    ".run",
    { key: time },
    h(
      "header",
      goesOn && outcome === "started" && spinner(),
      badge(...(isOpen && !goesOn ? CUT_SHORT : OUTCOMES[outcome])),
      h("span.muted", moment(time, job.zone)),
      session_id && !waits && h("a", chat, "Open chat"),
    ),
    text && h("p", outcome === "failed" ? withFields(text) : text),
    waits && h(".actions", h("a.button.primary", chat, "Answer in the chat")),
  );
}

/** Advice for a run that nobody attended names flags. Here, the editor's fields stand for them. */
export function withFields(text) {
  const toField = (flag, withValue, alone) => {
    const label = LABELS[withValue ?? alone.replace("-", "_")];
    return label ? `Edit › ${label}${withValue ? ": " : ""}` : flag;
  };
  return text.replace(/(?<=Allow it with |Raise )--.*/g, (advice) =>
    advice
      .replace(/(?<=^|or )--(?:(allow|perms|gate) |([a-z-]+))/g, toField)
      .replace("use --continue", "send a message in the run's chat to go on")
      .replaceAll(" --allow ", ", "),
  );
}
