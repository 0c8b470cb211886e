// The daemon's HTTP API. The token lives in this origin's storage, and never in a cookie,
// which every other local port would receive.

const KEY = "ferrule.token";
const UNREACHABLE = "The daemon does not answer. Is `ferrule serve` still running?";

export class ApiError extends Error {
  constructor(message, status, code) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

export const keepToken = (token) => localStorage.setItem(KEY, token);
export const hasToken = () => Boolean(localStorage.getItem(KEY));

/** A link with a wrong token must not sign the user out, so it is tried before it is kept. */
export async function takeTokenFromAddress() {
  const token = new URLSearchParams(location.search).get("token");
  if (token === null) return;
  history.replaceState(null, "", `/${location.hash}`);
  if (await accepts(token)) keepToken(token);
}

export async function accepts(token) {
  const headers = { Authorization: `Bearer ${token}` };
  return (await fetch("/api/daemon", { headers }).catch(() => null))?.ok ?? false;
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
  const response = await fetch(`/api${route}`, options).catch((error) => {
    throw signal?.aborted ? error : new ApiError(UNREACHABLE, 0);
  });
  if (response.ok) return response;
  if (response.status === 401) {
    localStorage.removeItem(KEY);
    dispatchEvent(new Event("signedout"));
  }
  const failure = await response.json().catch(() => ({ error: response.statusText }));
  throw new ApiError(failure.error, response.status, failure.code);
}

export const get = async (route, signal) => (await request(route, { signal })).json();
export const post = async (route, body = {}) => (await request(route, { body })).json();

/** Opens a stream of server-sent events. `EventSource` will not do: it cannot send a header. */
export async function stream(route, { body, after, signal }) {
  const headers = { Accept: "text/event-stream", ...(after && { "Last-Event-ID": after }) };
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
