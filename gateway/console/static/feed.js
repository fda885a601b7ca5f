// Exchanges as they happen, and pages of older ones.

import { follow, query } from "./api.js";
import { pasteCard } from "./connect.js";
import { names, picker } from "./controls.js";
import { el, empty, fill } from "./dom.js";
import { count, moment } from "./format.js";
import { DONE } from "./outcome.js";
import { changed, go, link } from "./route.js";
import { eventHeadings, eventList, eventRow } from "./rows.js";

const PAGE = 100;
const DRAW_MS = 100;
const TOGGLES = [
  ["Leaks", "leak", "true"],
  ["Got out", "escaped", "true"],
  ["Pseudonymized", "pseudonymized", "true"],
  ["Refusals", "refusal", "true"],
  ["Unscanned", "scanned", "false"],
];
const PICKED = ["app", "model", "rule", "action", "label"];

export function showFeed(route, scope, session) {
  const { cursor, ...filters } = route.parameters;
  const list = eventList([]);
  const note = el("div");
  const state = el("span.state", { role: "status" });
  const pause = el("button", { onclick: togglePause, hidden: Boolean(cursor) }, "Pause");
  const older = el("button", { onclick: showOlder, disabled: true }, "Older");
  const rows = new Map();
  let events = new Map();
  let next = null,
    trimmed = false,
    paused = false,
    connected = null,
    missed = 0,
    timer = null;
  let arrivals = null; // What came while a listing was on its way, and may be newer than it.

  const sorted = () => [...events.values()].sort((a, b) => (a.time < b.time) - (a.time > b.time));

  function draw() {
    timer = null;
    drawState();
    if (paused) return;
    const shown = sorted().slice(0, PAGE);
    trimmed ||= shown.length < events.size;
    events = new Map(shown.map((event) => [event.id, event]));
    for (const [id, row] of rows) {
      if (events.has(id)) continue;
      row.element.remove();
      rows.delete(id);
    }
    shown.forEach(place);
    older.disabled = !next && !trimmed;
    const none = session.status.has_events
      ? empty("No exchange meets these filters.")
      : pasteCard("No traffic yet", session.status);
    fill(note, !shown.length && none);
  }

  // Rows stay in the document, so that focus and a click in progress survive new arrivals.
  function place(event, index) {
    const row = rows.get(event.id) ?? { element: eventRow(event), event };
    if (row.event !== event) fill(row.element.firstChild, [...eventRow(event).firstChild.children]);
    rows.set(event.id, { element: row.element, event });
    if (list.children[index] !== row.element) list.insertBefore(row.element, list.children[index]);
  }

  function drawState() {
    const [kind, words] =
      connected === false
        ? ["error", "Reconnecting"]
        : cursor || filters.until
          ? ["quiet", "History"]
          : paused
            ? ["warning", "Paused"]
            : connected
              ? ["good", "Live"]
              : ["quiet", "Connecting"];
    state.dataset.kind = kind;
    if (state.textContent !== words) fill(state, words);
    fill(pause, paused ? `Resume${missed ? ` (${count(missed)} new)` : ""}` : "Pause");
  }

  function relist() {
    if (paused) return drawState();
    return scope.attempt(async () => {
      const late = (arrivals = []);
      const page = await scope.get("events", { ...filters, cursor, limit: PAGE });
      if (arrivals !== late || paused) return;
      events = new Map(page.events.map((event) => [event.id, event]));
      [next, trimmed, arrivals] = [page.next, false, null];
      late.forEach(receive);
      draw();
    });
  }

  function receive(event) {
    timer ??= setTimeout(draw, DRAW_MS);
    if (paused) return;
    if (arrivals?.length < PAGE * 10) arrivals.push(event);
    if (!stillMeets(event, filters)) events.delete(event.id);
    else if (!cursor || events.has(event.id)) events.set(event.id, event);
  }

  function togglePause() {
    [paused, missed] = [!paused, 0];
    relist();
  }

  // New rows push old ones off the page, and the cursor then points too far back.
  function showOlder() {
    go(trimmed ? changed({ until: sorted().at(-1).time }) : changed({ cursor: next }));
    scrollTo(0, 0);
  }

  follow(
    filters,
    {
      ready() {
        connected = true;
        relist();
      },
      lost() {
        if (connected === null) relist(); // History can be read without the feed, or says why not.
        connected = false;
        drawState();
      },
      new(event) {
        missed += 1;
        receive(event);
      },
      update: receive,
      gap: relist,
    },
    scope.signal,
  );
  drawState();

  const newest =
    (cursor || filters.until) && el("a.button", { href: changed({ until: null }) }, "Newest");
  return [
    el("div.row", el("h1", "Live feed"), state, el("div.row.push", pause, exports(filters))),
    filterBar(filters, scope),
    el("section.card.flush", { "aria-label": "Exchanges" }, eventHeadings(), list, note),
    el("div.row", newest, older),
  ];
}

/** An update is also sent when a late score takes an event out of the filters. */
function stillMeets(event, filters) {
  return ["action", "enforced", "leak", "refusal"].every(
    (name) => !(name in filters) || filters[name] === String(event[name]),
  );
}

function filterBar(filters, scope) {
  const [app, model, rule] = PICKED.slice(0, 3).map((name) => picker(name, filters[name]));
  Promise.all([
    scope.get("overview", { window: "all" }),
    scope.get("rules", { window: "all" }),
  ]).then(
    ([overview, { rules }]) => {
      app.offer(names(overview.by_app));
      model.offer(names(overview.by_model));
      rule.offer(names(rules));
    },
    (error) => scope.signal.aborted || scope.report(error),
  );
  const toggle = ([words, name, value]) => {
    const on = filters[name] === value;
    return el(
      "button",
      { "aria-pressed": String(on), onclick: () => go(changed({ [name]: on ? null : value })) },
      words,
    );
  };
  const chip = ([name, value]) => {
    const isTime = ["since", "until"].includes(name) && /^\d{4}-.*T/.test(value);
    const words = `${name}: ${isTime ? moment(value) : value}`;
    return el(
      "a.button.chip",
      { href: changed({ [name]: null }), "aria-label": `Remove the filter ${words}` },
      el("bdi", words),
      "\u00a0×",
    );
  };
  const hasControl = ([name, value]) =>
    PICKED.includes(name) || TOGGLES.some((t) => t[1] === name && t[2] === value);
  return el(
    "div.row.filters",
    { role: "group", "aria-label": "Filters" },
    el("div.segments", TOGGLES.map(toggle)),
    app,
    model,
    rule,
    picker("action", filters.action, Object.keys(DONE)),
    picker("label", filters.label, ["false_alarm", "correct", "any", "none"]),
    Object.entries(filters)
      .filter((filter) => !hasControl(filter))
      .map(chip),
    Object.keys(filters).length > 0 && el("a", { href: link("feed") }, "Clear"),
  );
}

function exports(filters) {
  const download = (words, path, name, format) =>
    el(
      "a.button",
      {
        href: `api/${path}${query({ ...filters, format })}`,
        download: name,
        "aria-label": `Export ${words}`,
      },
      words,
    );
  const labels = download("Labels", "labels/export", "labels.jsonl");
  const note = el("span.muted", { "aria-live": "polite" });
  labels.addEventListener("click", async () => {
    const answer = await fetch(labels.href);
    const missing = Number(answer.headers.get("X-Scoregate-Left-Out"));
    await answer.body.cancel();
    note.textContent = missing ? `${missing} left out: their text was masked or not kept.` : "";
  });
  return el(
    "div.row",
    note,
    el("span.muted.wide-only", "Export"),
    el(
      "div.segments",
      download("JSONL", "export", "events.jsonl", "jsonl"),
      download("CSV", "export", "events.csv", "csv"),
      labels,
    ),
  );
}
