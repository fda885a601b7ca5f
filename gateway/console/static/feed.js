// Exchanges as they happen, and pages of older ones.
//
// A listing is in order of arrival at the proxy. An exchange that ends while the feed is open goes
// on top whenever it began, so that a slow one is not buried under the quick ones that overtook it.

import { follow, query } from "./api.js";
import { pasteCard } from "./connect.js";
import { el, empty, fill } from "./dom.js";
import { filterBar } from "./feed-filters.js";
import { count } from "./format.js";
import { labelExport } from "./labels.js";
import { changed, go, link } from "./route.js";
import { eventHeadings, eventList, eventRow } from "./rows.js";

const PAGE = 100;
const DRAW_MS = 100;
const MAX_ARRIVALS = 1000;
const MAX_PLACES = 10;

/** The rows and the scrolling of each paused or older page that was left, by its address. */
const places = new Map();

export const forgetPlaces = () => places.clear();

/** The cursor of a page that starts with the exchanges of this time. */
const cursorAt = (time) => `${time}_${"9".repeat(18)}`;

const later = (a, b) => (b == null || a > b ? a : b);

export function showFeed(route, scope, session) {
  let { cursor, paused, ...filters } = route.parameters;
  const list = eventList([]);
  const note = el("div");
  const state = el("span.state", { role: "status" });
  const pause = el("button", { onclick: togglePause }, "Pause");
  const older = el("button", { onclick: showOlder, disabled: true }, "Older");
  const address = () => link("feed", { ...filters, cursor, paused });
  const place = places.get(address());
  const rows = new WeakMap();
  /** What came during a pause or a listing, oldest first. `isNew` is false for a late score. */
  const waiting = new Map();
  let { events, next } = place ?? { events: null, next: null };
  let connected = null,
    refused = false,
    listing = null,
    timer = null;

  function draw() {
    timer = null;
    drawState();
    if (!events) return;
    // The next page has to start at the newest row that was pushed off this one.
    for (const { time } of events.splice(PAGE)) next = later(cursorAt(time), next);
    for (const event of events) if (!rows.has(event)) rows.set(event, eventRow(event));
    fill(
      list,
      events.map((event) => rows.get(event)),
    );
    older.disabled = !next;
    const none = () =>
      session.status.has_events
        ? empty("No exchange meets these filters.")
        : pasteCard("No traffic yet", session.status);
    fill(note, !events.length && none());
  }

  function stateNow() {
    if (refused) return ["error", "Invalid filter"];
    if (connected === false) return ["error", "Reconnecting"];
    if (session.stale) return ["error", "Stale"];
    if (cursor || filters.until) return ["quiet", "History"];
    if (paused) return ["warning", "Paused"];
    return connected ? ["good", "Live"] : ["quiet", "Connecting"];
  }

  function drawState() {
    const [kind, words] = stateNow();
    state.dataset.kind = kind;
    fill(state, words);
    const missed = [...waiting.values()].filter(({ isNew }) => isNew).length;
    const news = missed ? ` (${missed < PAGE ? count(missed) : `${PAGE}+`} new)` : "";
    fill(pause, paused ? `Resume${news}` : "Pause");
    pause.hidden = refused || (!paused && Boolean(cursor || filters.until));
  }

  async function page(from) {
    try {
      return await scope.get("events", { ...filters, cursor: from, limit: PAGE });
    } catch (error) {
      if (error.status === 400) refuse();
      throw error;
    }
  }

  /** Asking again cannot help, so the feed stops. The banner names the filter. */
  function refuse() {
    refused = true;
    stopFollowing();
    drawState();
    fill(note, empty("Nothing can be listed until that filter is changed or removed."));
  }

  function relist() {
    return scope.attempt(async () => {
      const mine = (listing = {});
      try {
        const held = paused && (cursor ?? cursorAt(paused));
        if (paused && !events) ({ events, next } = await page(held));
        const newest = await page(cursor);
        if (listing !== mine) return;
        if (!paused) ({ events, next } = newest);
        else newest.events.toReversed().forEach(countIfMissed);
      } finally {
        if (listing === mine) listing = null;
      }
      if (!paused) showWaiting();
      draw();
    });
  }

  function countIfMissed(event) {
    const known = waiting.has(event.id) || events.some(({ id }) => id === event.id);
    if (!known && event.time > paused) hold(event, true);
  }

  function hold(event, isNew) {
    waiting.set(event.id, { event, isNew: isNew || waiting.get(event.id)?.isNew });
    if (waiting.size > MAX_ARRIVALS) waiting.delete(waiting.keys().next().value);
  }

  function showWaiting() {
    for (const { event, isNew } of waiting.values()) show(event, isNew);
    waiting.clear();
  }

  function receive(event, isNew) {
    timer ??= setTimeout(draw, DRAW_MS);
    if (paused || listing || !events) hold(event, isNew);
    else show(event, isNew);
  }

  function show(event, isNew) {
    const index = events.findIndex(({ id }) => id === event.id);
    if (cursor && index < 0) return;
    if (index >= 0) events.splice(index, 1);
    if (!stillMeets(event, filters)) return;
    if (isNew && !cursor) events.unshift(event);
    else if (index >= 0) events.splice(index, 0, event);
    else events.splice(events.findLastIndex(({ time }) => time > event.time) + 1, 0, event);
  }

  function togglePause() {
    places.delete(address());
    const times = (events ?? []).map(({ time }) => time);
    paused = paused ? null : times.reduce(later, session.status.time);
    history.replaceState(null, "", address());
    if (paused) draw();
    else relist();
  }

  function showOlder() {
    places.delete(link("feed", { ...filters, cursor: next }));
    go(changed({ cursor: next }));
  }

  function leave() {
    clearTimeout(timer);
    if (!events || !(paused || cursor)) return;
    places.delete(address());
    places.set(address(), { events, next, top: scrollY });
    if (places.size > MAX_PLACES) places.delete(places.keys().next().value);
  }

  const stopFollowing = follow(
    filters,
    {
      ready() {
        connected = true;
        relist();
      },
      lost() {
        // A stream does not say why it failed. A listing does, and may work without it.
        if (connected === null) relist().then(drawState);
        else drawState();
        connected = false;
      },
      new: (event) => receive(event, true),
      update: (event) => receive(event, false),
      gap: relist,
    },
    scope.signal,
  );
  scope.signal.addEventListener("abort", leave);
  addEventListener("freshness", drawState, { signal: scope.signal });
  draw();
  queueMicrotask(() => scrollTo(0, place?.top ?? 0));

  const newest = cursor && el("a.button", { href: changed({}) }, "Newest");
  return [
    el("div.row", el("h1", "Live feed"), state, el("div.row.push", pause, exports(filters))),
    filterBar(filters, scope),
    el("section.card.flush", { "aria-label": "Exchanges" }, eventHeadings(), list, note),
    el("div.row", newest, older),
  ];
}

/** An update is also sent when a late score takes an event out of the filters. */
function stillMeets(event, filters) {
  return ["action", "enforced", "leak", "escaped", "refusal"].every(
    (name) => !(name in filters) || filters[name] === String(event[name]),
  );
}

function exports(filters) {
  const download = (words, format) =>
    el(
      "a.button",
      {
        href: `api/export${query({ ...filters, format })}`,
        download: `events.${format}`,
        "aria-label": `Export ${words}`,
      },
      words,
    );
  return [
    el("span.muted.wide-only", "Export"),
    el("div.segments", download("JSONL", "jsonl"), download("CSV", "csv")),
    labelExport(filters),
  ];
}
