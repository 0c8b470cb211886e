// Catalog work that takes a while: its progress, a way to stop it, and its failure in plain words.

import { path, post, stream } from "../lib/api.js";
import { blocks } from "../lib/blocks.js";
import { h } from "../lib/dom.js";
import { patch } from "../lib/patch.js";
import { attempt, button, callout, errorCallout, modal, progress } from "../lib/widgets.js";
import { askForKeys } from "./keys.js";
import { LABELS } from "./sources.js";

const REQUEST_FIELD =
  /^(source|id|name|kind|only|hash|digest|granted|activate|uninstall|allowTools|provider|q): /;

class Stopped extends Error {}

const CUT_OFF = "ferrule.cut-off";
const CHANGES = /\/(install|assign|update)$/;

/** Says, once, which change a reload has stopped. */
export function cutOffNotice() {
  const label = sessionStorage.getItem(CUT_OFF);
  sessionStorage.removeItem(CUT_OFF);
  const text = `“${label}” was stopped when the page was reloaded. Skills & tools shows what is installed.`;
  const notice =
    label &&
    callout(
      "warning",
      text,
      button("Dismiss", () => notice.remove()),
    );
  return notice;
}

/** The daemon starts a message with the request's field at fault. A page has labels instead. */
export const plainly = (text) =>
  text
    .replace(/^source\.(\w+)(\.?)/, (_, name, dot) => `${LABELS[name] ?? name}${dot && ", "}`)
    .replace(REQUEST_FIELD, "")
    .replace(
      /^(the|an?|it|its|several|two|each) /,
      (word) => word[0].toUpperCase() + word.slice(1),
    );

export const failure = (error) =>
  error instanceof Stopped
    ? callout("info", "Stopped.")
    : errorCallout({ ...error, message: plainly(error.message) });

/** As `attempt`, but the warnings that led up to a failure stay in `report`. */
export const act = (control, report, action) =>
  attempt(control, report, () => action().catch((error) => report.append(failure(error))));

/**
 * Gives the route's result. Meanwhile `report` shows the progress, and keeps any warnings.
 * Requests that share `options.answers`, a Map, ask the user each question once.
 */
export async function slowly(report, label, route, options) {
  for (;;) {
    try {
      return await once(report, label, route, options);
    } catch (error) {
      if (!(error.keys && (await askForKeys(error.server, error.keys)))) throw error;
    }
  }
}

async function once(report, label, route, { body, signal, answers = new Map() } = {}) {
  const stopping = new AbortController();
  const stop = button("Stop", () => stopping.abort());
  const status = patch(h("div"), progress({ label }));
  const row = h(".working", status, stop);
  const from = document.activeElement;
  signal = AbortSignal.any([stopping.signal, signal].filter(Boolean));
  report.append(row);
  const noteCutOff = () => CHANGES.test(route) && sessionStorage.setItem(CUT_OFF, label);
  addEventListener("beforeunload", noteCutOff);
  try {
    for await (const event of await stream(route, { body, signal })) {
      if (event.type === "result") return event.result;
      if (event.type === "error") throw Object.assign(new Error(event.error), event);
      if (event.type === "notice") row.before(callout("warning", plainly(event.text)));
      else if (event.type === "login") patch(status, logIn(event));
      else if (event.type === "question") {
        const choice = answers.get(event.question.title) ?? (await choose(event.question));
        answers.set(event.question.title, choice);
        await post(path`/questions/${event.id}`, { choice });
      } else if (!event.finished) patch(status, progress(event));
    }
    throw new Error("The daemon went away before it had finished.");
  } catch (error) {
    throw signal.aborted ? new Stopped() : error;
  } finally {
    removeEventListener("beforeunload", noteCutOff);
    if (row.contains(document.activeElement)) from.focus();
    row.remove();
  }
}

/** Resolves to the key of the user's choice. Closing the dialog is a no. */
function choose({ title, blocks: shown, choices }) {
  const option = ({ key, label }, index) =>
    button(label, () => dialog.close(key), index ? "" : "primary");
  const words = (it) => (it.type === "text" ? h("p", it.text) : blocks([it]));
  const dialog = modal(title, shown.map(words), h(".actions", choices.map(option).toReversed()));
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => resolve(dialog.returnValue || "n")),
  );
}

/** The address is a server's own text, so only a web address becomes a link. */
function logIn({ server, url }) {
  const address = URL.parse(url);
  if (!["http:", "https:"].includes(address?.protocol))
    return callout("error", `${server} needs a login, but names no web page for it.`);
  const link = { href: address.href, target: "_blank", rel: "noopener noreferrer" };
  return callout(
    "info",
    `${server} needs a login. This goes on once you have logged in.`,
    h("a.button.primary", link, `Log in at ${address.host}`),
  );
}
