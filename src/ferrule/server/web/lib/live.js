// Keeps a page current, and says so when it cannot be.

import { daemon, get, reach } from "./api.js";
import { fill, h } from "./dom.js";
import { patch } from "./patch.js";
import { callout } from "./widgets.js";

const EVERY_MS = 2000;
const AWAY =
  "The daemon does not answer. Start it with `ferrule serve`, and this page goes on by itself.";

/** Why a route that the page follows is refused, by route. */
const refusals = new Map();
const stale = h(".report");

function noteRefusal(route, error) {
  // The banner reports a daemon that is away.
  if (error?.status) refusals.set(route, error.message);
  else refusals.delete(route);
  const say = (why) => callout("warning", `This page is not up to date. ${why}`);
  patch(stale, [...new Set(refusals.values())].map(say));
}

/** Runs `work` every two seconds while the tab is in view, and as it comes into view. */
function repeat(work, signal) {
  let running = false;
  async function run() {
    if (running || document.hidden || signal?.aborted) return;
    running = true;
    await work().finally(() => (running = false));
  }
  const timer = setInterval(run, EVERY_MS);
  signal?.addEventListener("abort", () => clearInterval(timer));
  document.addEventListener("visibilitychange", run, { signal });
}

/** Gives `show` the answer of a route each time that it has changed, until `signal` aborts. */
export function poll(route, show, signal) {
  let shown;
  signal.addEventListener("abort", () => noteRefusal(route));
  repeat(async () => {
    const value = await get(route, signal).catch((error) => noteRefusal(route, error));
    if (value === undefined) return;
    noteRefusal(route);
    if (shown === JSON.stringify(value)) return;
    shown = JSON.stringify(value);
    show(value);
  }, signal);
}

/**
 * Gives a function that shows a route's answer now, and then polls it. Polling starts anew at each
 * call, so that an answer from before a change cannot come after it.
 */
export function watch(route, show, signal) {
  let polling;
  return async () => {
    polling?.abort();
    polling = new AbortController();
    poll(route, show, AbortSignal.any([signal, polling.signal]));
    show(await get(route, signal));
  };
}

/** Stands above every page. It asks for a file, since that needs no token. */
export function awayBanner(...notices) {
  const banner = h(".report");
  daemon.addEventListener("away", () => fill(banner, callout("warning", AWAY)));
  daemon.addEventListener("back", () => fill(banner));
  repeat(() => reach("/", { method: "HEAD" }).catch(() => {}));
  return h(".away", { role: "status" }, banner, stale, notices);
}
