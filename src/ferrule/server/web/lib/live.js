// Keeps a page current, and says so when it cannot be.

import { daemon, get, reach } from "./api.js";
import { fill, h } from "./dom.js";
import { callout } from "./widgets.js";

const EVERY_MS = 2000;
const AWAY =
  "The daemon does not answer. Start it with `ferrule serve`, and this page goes on by itself.";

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
  repeat(async () => {
    // The banner reports a daemon that is away.
    const value = await get(route, signal).catch(() => undefined);
    if (value === undefined || shown === JSON.stringify(value)) return;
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
export function awayBanner() {
  const banner = h(".away", { role: "status" });
  daemon.addEventListener("away", () => fill(banner, callout("warning", AWAY)));
  daemon.addEventListener("back", () => fill(banner));
  repeat(() => reach("/", { method: "HEAD" }).catch(() => {}));
  return banner;
}
