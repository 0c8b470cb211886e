// The daemon's HTTP API. The token lives in this origin's storage, and never in a cookie,
// which every other local port would receive.

const KEY = "ferrule.token";
const UNREACHABLE = "The daemon does not answer.";
// A socket that fails is closed with this plus an HTTP status.
const OWN_CODES = 4000;
const NORMAL_END = 1000;

export class ApiError extends Error {
  constructor(message, status, code) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

/** Whether the last request was answered. It fires `away` and `back` when that changes. */
export const daemon = Object.assign(new EventTarget(), { answers: true });

function noteAnswer(answers) {
  if (daemon.answers === answers) return;
  daemon.answers = answers;
  daemon.dispatchEvent(new Event(answers ? "back" : "away"));
}

/** `fetch`, whose only failure of its own is an `ApiError` with the status 0. */
export async function reach(address, options) {
  const response = await fetch(address, options).catch((error) => {
    if (options?.signal?.aborted) throw error;
    noteAnswer(false);
    throw new ApiError(UNREACHABLE, 0);
  });
  noteAnswer(true);
  return response;
}

export const keepToken = (token) => localStorage.setItem(KEY, token);
export const hasToken = () => Boolean(localStorage.getItem(KEY));

/** Why the token that this page had does not work, if it had one. */
export let tokenFault = "";

/** A link with a wrong token must not sign the user out, so it is tried before it is kept. */
export async function takeTokenFromAddress() {
  const token = new URLSearchParams(location.search).get("token");
  if (token === null) return;
  history.replaceState(null, "", `/${location.hash}`);
  if (await accepts(token).catch(() => false)) keepToken(token);
  else tokenFault = "The token in that link is wrong, or is not this daemon's.";
}

export async function accepts(token) {
  const headers = { Authorization: `Bearer ${encodeURIComponent(token.toWellFormed())}` };
  return (await reach("/api/daemon", { headers })).ok;
}

/** A template tag that makes each value one part of the path. */
export function path(parts, ...values) {
  return String.raw({ raw: parts }, ...values.map(encodeURIComponent));
}

async function request(route, { body, headers, signal }) {
  const options = {
    signal,
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body, (_, it) => it?.toWellFormed?.() ?? it),
    headers: {
      Authorization: `Bearer ${localStorage.getItem(KEY)}`,
      ...(body && { "Content-Type": "application/json" }),
      ...headers,
    },
  };
  const response = await reach(`/api${route}`, options);
  if (response.ok) return response;
  if (response.status === 401) {
    localStorage.removeItem(KEY);
    tokenFault = "The daemon no longer accepts the token that this browser had.";
    dispatchEvent(new Event("signedout"));
  }
  const failure = await response.json().catch(() => ({ error: response.statusText }));
  throw new ApiError(failure.error, response.status, failure.code);
}

export const get = async (route, signal) => (await request(route, { signal })).json();
export const post = async (route, body = {}) => (await request(route, { body })).json();

/**
 * Gives `receive` each event of a session after the id `after`. It resolves to true when the
 * session closes and to false when the connection breaks, and fails if the daemon refuses. A
 * WebSocket takes none of the six connections that a browser has for all its tabs.
 */
export function follow(session, after, receive, signal) {
  const address = `ws://${location.host}/api${path`/sessions/${session}/events?after=${after}`}`;
  const socket = new WebSocket(address, ["ferrule", localStorage.getItem(KEY)]);
  const close = () => socket.close();
  signal.addEventListener("abort", close);
  return new Promise((resolve, reject) => {
    let last;
    socket.onmessage = ({ data }) => (last = JSON.parse(data)).type && receive(last);
    socket.onclose = ({ code }) => {
      signal.removeEventListener("abort", close);
      if (code > OWN_CODES) reject(new ApiError(last.error, code - OWN_CODES, last.code));
      else resolve(code === NORMAL_END);
    };
  });
}

/** The server-sent events of one piece of work. It holds a connection, so it has to end soon. */
export async function stream(route, { body, signal }) {
  const headers = { Accept: "text/event-stream; asks" };
  return eventsOf(await request(route, { body, headers, signal }));
}

async function* eventsOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (;;) {
    const { done, value } = await reader.read().catch(() => ({ done: true }));
    if (done) return;
    const lines = value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data: ")) yield JSON.parse(line.slice(6));
  }
}
