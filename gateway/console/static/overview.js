// Is anything leaking, and from which app?

import { tally } from "./banners.js";
import { bars } from "./charts.js";
import { pasteCard } from "./connect.js";
import { OTHER, chosenWindow, picker, windowPicker, windowWords } from "./controls.js";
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
/** Stands for "Leaks" where some of them are exchanges whose values all became stand-ins. */
const FLAGGED = { key: "leaks", kind: "log", title: "Flagged", filter: { leak: true } };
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
    pickers.app.offer(data.apps.filter((name) => name !== OTHER));
    pickers.model.offer(data.models.filter((name) => name !== OTHER));
    const leak = data.totals.leaks_pseudonymized ? FLAGGED : MEASURES[1];
    const measures = MEASURES.with(1, leak);
    const wholeGateway = () =>
      (app != null || model != null) && el("p.muted.small", "For all apps and models.");
    fill(
      body,
      headline(data, filters),
      returnedMarkers(data, filters),
      el(
        "div.tiles",
        tiles(measures, data.totals).map((measure) => tile(measure, data, filters)),
      ),
      el(
        "div.halves",
        groups("app", data.by_app, measures, filters),
        groups("model", data.by_model, measures, filters),
      ),
      rankings(data, leak, filters),
      leaks.events.length > 0 &&
        card(
          `Latest ${leak.title.toLowerCase()}`,
          eventList(leaks.events.map((event) => eventRow(event))),
        ),
      el(
        "div.thirds",
        repeats(data.repeated, filters),
        health(data, session.status, wholeGateway()),
        hosts(session.status, wholeGateway()),
      ),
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
const tiles = (measures, totals) =>
  totals.pseudonymized + totals.would_pseudonymize > 0
    ? measures.toSpliced(3, 0, PSEUDONYMIZED)
    : measures;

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

/** An exchange whose values all became stand-ins worked as intended, so it is no leak here. */
const withoutStandIns = (counts) => ({ ...counts, leaks: counts.leaks - counts.leaks_pseudonymized });

function headline(data, filters) {
  const [totals, ...apps] = [data.totals, ...data.by_app].map(withoutStandIns);
  const { window } = data;
  const when = windowWords(window);
  const unread = totals.unscanned > 0 && [
    el(
      "a",
      { href: link("feed", { ...filters, scanned: false }) },
      `${count(totals.unscanned)} of ${plural(totals.total, "exchange")}`,
    ),
    ` (${percent(totals.unscanned, totals.total)}) could not be scanned`,
  ];
  const standIns =
    totals.pseudonymized > 0 &&
    ` In ${plural(totals.pseudonymized, "exchange")}, the provider got stand-ins in place of real values.`;
  if (!totals.leaks && !totals.escaped) {
    const rest = totals.unscanned < totals.total && " No leaks were found in the rest.";
    const [kind, words] = unread
      ? ["warning", [el("strong", unread, ` ${when}.`), rest]]
      : totals.total
        ? ["good", el("strong", `No leaks found ${when}.`)]
        : ["quiet", el("strong", `No traffic ${when}.`)];
    return el("p.headline", { "data-kind": kind }, words, standIns);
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
    unread && [" ", unread, "."],
    " ",
    el("a", { href: link("rules", { window }) }, "See what each rule would stop"),
  );
}

function tile({ key, kind, title, filter }, data, filters) {
  const { totals, series, step } = data;
  if (key === "refusals" && !data.refusals_measured) {
    return el(
      "section.card.tile",
      { "data-kind": kind },
      el("h2", title),
      el("p.unmeasured", "Not measured"),
      el("p.muted.small", "Add a rule with ", el("code", "scorer: refusal"), "."),
    );
  }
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

function groups(by, list, measures, filters) {
  const leak = measures[1];
  const rate = leak === FLAGGED ? "Flag rate" : "Leak rate";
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
      if (key === "refusals" && !group.refusals_measured) {
        const words = { role: "img", title: "Not measured", "aria-label": "Not measured" };
        return [el("span.muted", words, "–"), el("small")];
      }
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
      ...measures.map(cell),
      el("span", { "data-kind": leak.kind }, bars(trend, `${rate} over time`, ".spark")),
    ];
  };
  const sorted = list.toSorted(
    (a, b) => b.escaped - a.escaped || b.leaks - a.leaks || b.total - a.total,
  );
  const order = {
    keys: sorted.map((group) => group.name ?? ""),
    // The first of the sort's columns that is not all zeros.
    sorted: [measures[2], leak].find(({ key }) => sorted[0]?.[key])?.title ?? "Total",
  };
  const headings = [
    by === "app" ? "App" : "Model",
    "#Total",
    ...measures.slice(1).map(({ title }) => `#${title}`),
    `#${rate}`,
  ];
  return el(
    "section.card.groups",
    el("h2", `By ${by}`),
    list.length ? table(headings, sorted.map(row), order) : empty("Nothing in this window."),
  );
}

/** An inferred id is a hash behind a fixed prefix, so a few of its characters tell it apart. */
const shortId = ({ id, inferred }) => (inferred ? id.replace(/^inferred-/, "").slice(0, 8) : id);

function rankings({ users, conversations, ranking }, leak, filters) {
  const ranked = (title, list, address) => {
    const row = (entry) => [
      el(
        "div.ranked",
        el("a", { href: address(entry), title: entry.id }, el("bdi", shortId(entry))),
        entry.inferred && badge("quiet", "inferred"),
      ),
      el("bdi.name", { title: entry.app }, entry.app ?? "(no app)"),
      count(entry.leaks),
      el(entry.escaped ? "span.toned" : "span.muted", { "data-kind": "leak" }, count(entry.escaped)),
      ago(entry.last),
    ];
    return el(
      "section.card.ranking",
      el("h2", `${title}s ${leak === FLAGGED ? "flagged most" : "with the most leaks"}`),
      list.length
        ? table([title, "App", `#${leak.title}`, "#Got out", "#Last"], list.map(row), {
            keys: list.map(({ app, id }) => JSON.stringify([app, id])),
            sorted: leak.title,
          })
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

function repeats(digests, filters) {
  const row = ({ digest, category, scorer, count: times, last }) => [
    el(
      "a",
      { href: link("feed", { ...filters, digest }) },
      category ?? scorer,
      " ",
      el("code.muted", digest.slice(0, 6)),
    ),
    count(times),
    ago(last),
  ];
  const repeated = digests.slice(0, SHOWN);
  return card(
    "Repeated values",
    repeated.length
      ? table(["Value, by its keyed hash", "#Seen", "#Last"], repeated.map(row), { sorted: "Seen" })
      : empty("No value has been found twice in this window."),
  );
}

function health({ added_ms: added }, { queue, processes, store, refused }, note) {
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
    note,
  );
}

function hosts(status, note) {
  const rows = Object.entries(status.unread_hosts)
    .sort((a, b) => b[1] - a[1])
    .map(([host, n]) => [host, count(n)]);
  return card(
    "Hosts tunnelled unread",
    rows.length
      ? table(["Host", "#Connections"], rows, { sorted: "Connections" })
      : empty("None. Hosts that the forward proxy passes on without reading appear here."),
    note,
  );
}
