// Is anything leaking, and from which app?

import { tally } from "./banners.js";
import { bars } from "./charts.js";
import { pasteCard } from "./connect.js";
import { OTHER, chosenWindow, names, picker, windowPicker, windowWords } from "./controls.js";
import { badge, card, el, empty, facts, fill, table } from "./dom.js";
import {
  ago,
  clock,
  count,
  day,
  duration,
  milliseconds,
  moment,
  percent,
  plural,
} from "./format.js";
import { conversationLink, userLink } from "./identity.js";
import { eventList, eventRow } from "./rows.js";
import { go, link } from "./route.js";

const MEASURES = [
  { key: "total", kind: "total", title: "Exchanges", filter: {} },
  { key: "leaks", kind: "leak", title: "Leaks", filter: { leak: true } },
  { key: "escaped", kind: "leak", title: "Got out", filter: { escaped: true } },
  { key: "refusals", kind: "refusal", title: "Refusals", filter: { refusal: true } },
  { key: "blocks", kind: "block", title: "Blocked", filter: { action: "block", enforced: true } },
  { key: "unscanned", kind: "unscanned", title: "Unscanned", filter: { scanned: false } },
];
const PSEUDONYMIZED = {
  key: "pseudonymized",
  kind: "pseudonymize",
  title: "Pseudonymized",
  filter: { pseudonymized: true },
};
/** For a tile's key, the count of exchanges in which its action was not enforced, and that action. */
const SHADOWED = {
  blocks: ["would_block", "block"],
  pseudonymized: ["would_pseudonymize", "pseudonymize"],
};
const SHOWN = 6;

export function showOverview(route, scope, session) {
  const window = chosenWindow(route, session.status);
  const { app, model } = route.parameters;
  const pickers = { app: picker("app", app), model: picker("model", model) };
  const body = el("div.stack");
  let waiting = false;
  scope.every(3, async () => {
    if (!session.status.has_events) {
      if (!waiting)
        fill(
          body,
          pasteCard("No traffic yet", session.status),
          el("div.narrow", hosts(session.status)),
        );
      waiting = true;
      return;
    }
    const data = await scope.get("overview", { window, app, model });
    const filters = { app, model, since: window === "all" ? null : data.since };
    const leaks = await scope.get("events", { ...filters, leak: true, limit: 5 });
    pickers.app.offer(names(data.by_app));
    pickers.model.offer(names(data.by_model));
    fill(
      body,
      headline(data, filters),
      returnedMarkers(data, filters),
      el(
        "div.tiles",
        tiles(data.totals).map((measure) => tile(measure, data, filters)),
      ),
      el(
        "div.halves",
        groups("app", data.by_app, filters),
        groups("model", data.by_model, filters),
      ),
      rankings(data, filters),
      leaks.events.length > 0 &&
        card("Latest leaks", eventList(leaks.events.map((event) => eventRow(event)))),
      el("div.thirds", repeats(data.digests), health(data, session.status), hosts(session.status)),
    );
  });
  return [
    el(
      "div.row",
      el("h1", "Overview"),
      el("div.row.push.filters", pickers.app, pickers.model, windowPicker(window)),
    ),
    body,
  ];
}

/** The tile for `pseudonymize` is shown only in a window where a rule used that action. */
const tiles = (totals) =>
  totals.pseudonymized + totals.would_pseudonymize > 0
    ? MEASURES.toSpliced(3, 0, PSEUDONYMIZED)
    : MEASURES;

function returnedMarkers({ totals }, filters) {
  const exchanges = el(
    "a",
    { href: link("feed", { ...filters, markers_returned: true }) },
    plural(totals.markers_returned, "exchange"),
  );
  return (
    totals.markers_returned > 0 &&
    el(
      "p.headline",
      { "data-kind": "warning" },
      el("strong", "A redaction marker came back in a tool call"),
      [" in ", exchanges, ". "],
      "With action: pseudonymize on requests, the app gets the real value back.",
    )
  );
}

function headline({ totals, by_app: apps, window }, filters) {
  const when = windowWords(window);
  const unread =
    totals.unscanned > 0 && ` ${plural(totals.unscanned, "exchange")} could not be scanned.`;
  const standIns =
    totals.pseudonymized > 0 &&
    ` In ${plural(totals.pseudonymized, "exchange")}, the provider got stand-ins in place of real values.`;
  if (!totals.leaks && !totals.escaped) {
    const words = totals.total ? `No leaks found ${when}.` : `No traffic ${when}.`;
    return el(
      "p.headline",
      { "data-kind": unread ? "warning" : totals.total ? "good" : "quiet" },
      el("strong", words),
      standIns,
      unread,
    );
  }
  const [key, filter] = totals.escaped ? ["escaped", "escaped"] : ["leaks", "leak"];
  const worst = apps.reduce((a, b) => (b[key] > a[key] ? b : a));
  const source =
    worst.name == null
      ? "apps without a token"
      : el(
          "a",
          { href: link("feed", { ...filters, app: worst.name, [filter]: true }) },
          el("bdi", worst.name),
        );
  const fate = totals.escaped ? `${count(totals.escaped)} got out` : "all were stopped";
  return el(
    "p.headline",
    { "data-kind": totals.escaped ? "leak" : "warning" },
    el("strong", `${plural(totals.leaks, "leak")} ${when}: ${fate}`),
    `, ${worst[key] === totals[key] ? "all" : count(worst[key])} from `,
    source,
    ".",
    standIns,
    unread,
    " ",
    el("a", { href: link("rules", { window }) }, "See what each rule would stop"),
  );
}

function tile({ key, kind, title, filter }, { totals, series, step }, filters) {
  const rate = key !== "total";
  const bar = (point) => {
    const until = new Date(new Date(point.time).getTime() + step * 1000).toISOString();
    return {
      value: rate ? point[key] / (point.total || 1) : point.total,
      title: `${moment(point.time)}: ${count(point[key])}${rate ? ` of ${count(point.total)}` : ""}`,
      onclick: point[key]
        ? () => go(link("feed", { ...filters, ...filter, since: point.time, until }))
        : null,
    };
  };
  const list = series.map(bar);
  const top = Math.max(0, ...list.map(({ value }) => value));
  const peak = rate ? `peak ${percent(top, 1)}` : `peak ${count(top)} / ${duration(step)}`;
  const start = series[0]?.time ?? Date.now();
  const [would, action] = SHADOWED[key] ?? [];
  const shadowed =
    totals[would] > 0 &&
    el(
      "a.push",
      { href: link("feed", { ...filters, action, enforced: false }) },
      `${count(totals[would])} would be`,
    );
  return el(
    "section.card.tile",
    { "data-kind": kind },
    el("div.row", el("h2", title), shadowed),
    el(
      "a.figure",
      { href: link("feed", { ...filters, ...filter }), "aria-label": `${title}: ${totals[key]}` },
      el("strong", count(totals[key])),
      rate && el("span", percent(totals[key], totals.total)),
    ),
    bars(list, `${title} over time, ${peak}`),
    el(
      "div.axis",
      el("span", step * series.length > 80000 ? day(start) : clock(start).slice(0, 5)),
      el("span", peak),
      el("span", "now"),
    ),
  );
}

function groups(by, list, filters) {
  const row = (group) => {
    const lead = (filter, ...text) =>
      group.name === OTHER
        ? text
        : el(
            "a.plain",
            { href: link("feed", { ...filters, [by]: group.name ?? "", ...filter }) },
            text,
          );
    const cell = ({ key, kind, filter }) => {
      if (!group[key]) return [el("span.muted", "0"), el("small")];
      const share = key !== "total" && el("small", percent(group[key], group.total));
      return lead(
        filter,
        el(kind === "leak" ? "span.toned" : "span", { "data-kind": kind }, count(group[key])),
        share,
      );
    };
    const trend = group.series.leaks.map((leaks, i) => ({
      value: leaks / (group.series.total[i] || 1),
    }));
    const name = el("bdi.name", { title: group.name }, group.name ?? `(no ${by})`);
    return [
      lead({}, name),
      ...MEASURES.map(cell),
      el("span", { "data-kind": "leak" }, bars(trend, "Leak rate over time", ".spark")),
    ];
  };
  const sorted = list.toSorted((a, b) => b.escaped - a.escaped || b.leaks - a.leaks || b.total - a.total);
  const headings = [
    by === "app" ? "App" : "Model",
    "#Total",
    ...MEASURES.slice(1).map(({ title }) => `#${title}`),
    "#Leak rate",
  ];
  return el(
    "section.card.groups",
    el("h2", `By ${by}`),
    list.length ? table(headings, sorted.map(row)) : empty("Nothing in this window."),
  );
}

function rankings({ users, conversations, ranking }, filters) {
  const ranked = (title, list, address) => {
    const row = (entry) => [
      el(
        "div.ranked",
        el("a", { href: address(entry), title: entry.id }, el("bdi", entry.id)),
        entry.inferred && badge("quiet", "inferred"),
      ),
      el("bdi.name", { title: entry.app }, entry.app ?? "(no app)"),
      count(entry.leaks),
      el(entry.escaped ? "span.toned" : "span.muted", { "data-kind": "leak" }, count(entry.escaped)),
      ago(entry.last),
    ];
    return el(
      "section.card.ranking",
      el("h2", `${title}s with the most leaks`),
      list.length
        ? table([title, "App", "#Leaks", "#Got out", "#Last"], list.map(row))
        : empty(`No leak in this window names a ${title.toLowerCase()}.`),
      !ranking.complete &&
        el("p.muted.small", `Only the newest ${count(ranking.most_leaks)} leaks are counted.`),
    );
  };
  return (
    users.length + conversations.length > 0 &&
    el(
      "div.halves",
      ranked("User", users, ({ app, id }) => userLink(app, id, { ...filters, leak: true })),
      ranked("Conversation", conversations, ({ app, id }) => conversationLink(app, id)),
    )
  );
}

function repeats(digests) {
  const row = ({ digest, category, scorer, count: times, last }) => [
    el(
      "a",
      { href: link("feed", { digest }) },
      category ?? scorer,
      " ",
      el("code.muted", digest.slice(0, 6)),
    ),
    count(times),
    ago(last),
  ];
  const repeated = digests.filter((entry) => entry.count > 1).slice(0, SHOWN);
  return card(
    "Repeated values",
    repeated.length
      ? table(["Value, by its keyed hash", "#Seen", "#Last"], repeated.map(row))
      : empty("No value has been found twice."),
  );
}

function health({ added_ms: added }, { queue, processes, store, refused }) {
  return card(
    "Gateway",
    facts([
      ["Added latency", `${milliseconds(added.p50)} median, ${milliseconds(added.p99)} p99`],
      [
        "Scoring queue",
        queue.depth
          ? `${plural(queue.depth, "job")}, the oldest ${duration(queue.age)} old`
          : "Empty",
      ],
      [
        "Open exchanges",
        count(processes.reduce((sum, process) => sum + process.open_exchanges, 0)),
      ],
      ["Processes", count(processes.length)],
      ["Store", `${(store.bytes / 2 ** 20).toFixed(1)} MiB`],
      ["Turned away", tally(refused)],
    ]),
  );
}

function hosts(status) {
  const rows = Object.entries(status.unread_hosts)
    .sort((a, b) => b[1] - a[1])
    .map(([host, n]) => [host, count(n)]);
  return card(
    "Hosts tunnelled unread",
    rows.length
      ? table(["Host", "#Connections"], rows)
      : empty("None. Hosts that the forward proxy passes on without reading appear here."),
  );
}
