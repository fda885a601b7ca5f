// One conversation: its exchanges in order, and where each value came in and went out.

import { follow } from "./api.js";
import { badge, card, el, empty, facts, fill } from "./dom.js";
import { count, moment, plural } from "./format.js";
import { userOf } from "./identity.js";
import { isLeak } from "./outcome.js";
import { eventLink, link } from "./route.js";
import { eventList, eventRow } from "./rows.js";
import { READERS, distinct, folded, origin } from "./values.js";

const MOST_EXCHANGES = 1000;
const MOST_VALUES = 20;
const MOST_LINKS = 8;
const RELOAD_SECONDS = 1;

export function showConversation(route, scope) {
  const { app = "", id } = route.parameters;
  const heading = el("h1", "Conversation");
  if (!id) return [heading, empty("The address names no conversation.")];
  const filters = { app, conversation: id };
  const body = el("div.stack");
  let stale = true;
  const changed = () => (stale = true);
  scope.every(RELOAD_SECONDS, async () => {
    if (!stale) return;
    stale = false;
    try {
      const page = await scope.get("events", { ...filters, limit: MOST_EXCHANGES });
      fill(body, contents(page.events.toReversed(), page.next, filters));
    } catch (error) {
      changed();
      throw error;
    }
  });
  follow(filters, { ready: changed, new: changed, update: changed, gap: changed }, scope.signal);
  const feed = el("a.button.push", { href: link("feed", filters) }, "Show in the feed");
  return [el("div.row", heading, feed), body];
}

function contents(events, hasOlder, { app, conversation }) {
  if (!events.length) return empty("No stored exchange belongs to this conversation.");
  const users = distinct(events.map((event) => event.user).filter(Boolean));
  const warning = (sentence, rest) =>
    el("p.headline", { "data-kind": "warning" }, el("strong", sentence), ` ${rest}`);
  return [
    events.some((event) => event.conversation_inferred) &&
      warning(
        "This conversation is inferred.",
        "No id named it, so its exchanges are grouped by their opening words, which two people " +
          "can share.",
      ),
    hasOlder &&
      warning(
        `Only the newest ${count(MOST_EXCHANGES)} exchanges are shown.`,
        "A value may have come in before them. The feed has the rest.",
      ),
    el(
      "section.card",
      facts([
        ["Id", el("bdi", events[0].conversation ?? conversation)],
        ["App", app ? el("a", { href: link("feed", { app }) }, app) : "(no app)"],
        ["User", users.length > 0 && listed(users.map((user) => userOf({ app, user })))],
        ["Time", `${moment(events[0].time)} to ${moment(events.at(-1).time)}`],
        ["Exchanges", count(events.length)],
        ["Leaks", count(events.filter(isLeak).length)],
      ]),
    ),
    valuesCard(events),
    card("Exchanges, oldest first", eventList(events.map((event, i) => eventRow(event, i + 1)))),
  ];
}

/** Every span that has a digest, in order of time: a request comes before its reply. */
function sightings(events) {
  return events.flatMap((event, i) =>
    ["request", "response"].flatMap((direction) =>
      event.scores
        .filter((score) => score.direction === direction)
        .flatMap(({ spans, category, scorer }) =>
          spans
            .filter((span) => span.digest)
            .map((span) => ({ ...span, direction, category: category ?? scorer, event, n: i + 1 })),
        ),
    ),
  );
}

function valuesCard(events) {
  const gotOut = (spans) => spans.some((span) => span.escaped);
  const values = [...Map.groupBy(sightings(events), (span) => span.digest).values()];
  values.sort((a, b) => gotOut(b) - gotOut(a));
  return card(
    "Values",
    values.length
      ? el("div.values", folded(values.map(trail), MOST_VALUES, "value", "ol.entries"))
      : empty("No value was found."),
  );
}

/** One value: where it was first seen, and each exchange in which it went out or was stopped. */
function trail(spans) {
  const [first] = spans;
  const exchange = ({ event, n }) => el("a", { href: eventLink(event) }, `#${n}`);
  const where = (test) => {
    const own = new Map(spans.filter(test).map((span) => [span.n, span]));
    return own.size > 0 && listed([...own.values()].map(exchange));
  };
  const side = first.direction === "request" ? "request" : "reply";
  const out = Object.entries(READERS).map(([direction, reader]) => [
    `Reached ${reader}`,
    where((span) => span.escaped && span.direction === direction),
  ]);
  const fates = spans.map((span) => span.escaped);
  return el(
    "li.value",
    { "data-key": first.digest },
    el(
      "div.row",
      el("strong", distinct(spans.map((span) => span.category)).join(", ")),
      el(
        "a",
        { href: link("feed", { digest: first.digest }), title: "A keyed hash of the value" },
        el("code", first.digest.slice(0, 8)),
      ),
      fates.includes(true)
        ? badge("leak", "got out")
        : !fates.includes(null) && badge("good", "stopped"),
    ),
    facts([
      ["First seen", [`In the ${side} of `, exchange(first), `, ${origin(first)}`]],
      ...out,
      ["Stopped", where((span) => span.escaped === false)],
      ["Fired no rule", where((span) => span.escaped == null)],
    ]),
  );
}

/** The first few links, with commas between them. */
function listed(links) {
  const more = links.length - MOST_LINKS;
  return [
    links.slice(0, MOST_LINKS).map((item, i) => [i > 0 && ", ", item]),
    more > 0 && ` and ${plural(more, "other")}`,
  ];
}
