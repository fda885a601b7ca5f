// Talking to the console's API.

export const NO_ANSWER = "The console is not answering.";
const RETRY_MS = 2000;
const GIVE_UP_MS = 30000;

export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export function query(parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value != null);
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export async function call(method, path, body, signal) {
  const sent = body && {
    body: JSON.stringify(body),
    headers: { "content-type": "application/json" },
  };
  const ended = AbortSignal.any([signal, AbortSignal.timeout(GIVE_UP_MS)].filter(Boolean));
  const silent = () => {
    throw new ApiError(NO_ANSWER, 0);
  };
  const response = await fetch(`api/${path}`, { method, signal: ended, ...sent }).catch(silent);
  if (response.ok) return response.status === 204 ? null : response.json().catch(silent);
  if (response.status === 401 && path !== "session") dispatchEvent(new Event("signed-out"));
  const answer = await response.json().catch(() => ({}));
  throw new ApiError(answer.error ?? `The console answered ${response.status}.`, response.status);
}

/**
 * Follow the live feed until `signal` aborts. `ready` is called at each connection, when the
 * caller should list again. A hidden tab lets go, since a browser has six connections to a host.
 * Returns a function that stops following.
 */
export function follow(filters, handlers, signal) {
  let source, retry, stopped;
  const close = () => {
    source?.close();
    clearTimeout(retry);
  };
  const open = () => {
    close();
    if (document.hidden || signal.aborted || stopped) return;
    source = new EventSource(`api/live${query(filters)}`);
    for (const name of ["ready", "new", "update", "gap"]) {
      source.addEventListener(name, (message) => handlers[name]?.(JSON.parse(message.data)));
    }
    // EventSource retries only some failures, so it is replaced after any.
    source.onerror = () => {
      close();
      handlers.lost?.();
      retry = setTimeout(open, RETRY_MS);
    };
  };
  document.addEventListener("visibilitychange", open, { signal });
  // A connection that was silent for so long may be dead without the browser knowing.
  addEventListener("freshness", ({ detail }) => detail.stale || open(), { signal });
  signal.addEventListener("abort", close);
  open();
  return () => {
    stopped = true;
    close();
  };
}
