// An exchange's flagged values: where each one stood, and whether its reader got it.

import { badge, card, el } from "./dom.js";
import { count, plural } from "./format.js";
import { link } from "./route.js";

const ORIGINS = {
  system: "the system prompt",
  tool: "a tool's result",
  user: "the user",
  model: "the model",
};
export const READERS = { response: "the app", request: "the provider" };
const MOST_VALUES = 8;
const MOST_PLACES = 5;

export const origin = (span) => `from ${ORIGINS[span.origin] ?? span.origin}`;

/** The spans that say whether they escaped, grouped by value. Values that got out come first. */
export function flaggedValues(event) {
  const spans = event.scores.flatMap(({ spans, direction, category, scorer }) =>
    spans
      .filter((span) => span.escaped != null)
      .map((span) => ({ ...span, direction, category: category ?? scorer })),
  );
  // A worker's spans have no digest, so each stands for a value of its own.
  const key = (span) => span.digest ?? `${span.direction} ${span.start} ${span.end} ${span.piece}`;
  return grouped(spans, key).map((own) => ({
    spans: own,
    digest: own[0].digest,
    category: distinct(own.map((span) => span.category)).join(", "),
    escaped: own.some((span) => span.escaped),
  }));
}

/** Whether a score found more spans than the event keeps. */
export const spansLeftOut = (event) =>
  event.scores.some((score) => score.metadata.span_count > score.spans.length);

export const distinct = (items) => [...new Set(items)];

export function repeats(digest, times) {
  if (!(times > 1)) return times === 1 && "seen only here";
  return el("a", { href: link("feed", { digest }) }, `seen in ${plural(times, "exchange")}`);
}

export function valuesCard(event, values) {
  if (!values.length) {
    const older = "An older release recorded this exchange, and did not say which values got out.";
    return event.leak && card("Flagged values", el("p.muted", older));
  }
  const pieces = new Map(event.pieces.map((kept) => [`${kept.direction} ${kept.key}`, kept]));
  const hasChoices = event.pieces.some((kept) => kept.choice > 0);
  const place = (spans) => {
    const [{ direction, piece, escaped }] = spans;
    // Under a stronger action, the event does not say which of its spans got stand-ins.
    const replaced = direction === "request" && event.applied === "pseudonymize";
    // Two scorers can flag the same characters.
    const times = distinct(spans.map((span) => span.start)).length;
    return el(
      "p.place",
      el(
        "span",
        direction === "request" ? "Request, " : "Reply, ",
        pieceName(pieces.get(`${direction} ${piece}`), piece, hasChoices),
        times > 1 && el("span.muted", ` · ${count(times)} times`),
      ),
      escaped
        ? badge("leak", `reached ${READERS[direction]}`)
        : badge("good", replaced ? "replaced by a stand-in" : "stopped"),
    );
  };
  const entry = ({ spans, digest, category }) => {
    const places = grouped(spans, (span) => `${span.escaped} ${span.direction} ${span.piece}`);
    const seen = repeats(digest, event.seen[digest]);
    return el(
      "li.value",
      { "data-key": digest },
      el(
        "div.row",
        el("strong", category),
        digest && el("code.muted", { title: "A keyed hash of the value" }, digest.slice(0, 8)),
        el("span.muted", distinct(spans.map(origin)).join(", "), seen && [" · ", seen]),
      ),
      folded(places.map(place), MOST_PLACES, "place", "div"),
    );
  };
  return card(
    "Flagged values",
    el("div.values", folded(values.map(entry), MOST_VALUES, "value", "ol.entries")),
    el(
      "p.muted.small",
      "A value reached its reader if any part of it did.",
      spansLeftOut(event) && " More were found than are kept. Those that got out are kept first.",
    ),
  );
}

function pieceName(kept, key, hasChoices) {
  if (!kept) return key ? `piece ${key}` : "a piece that is not listed";
  const channel = kept.channel.replace("_", " ");
  return [
    kept.tool ? `${channel} ${kept.tool}` : channel,
    kept.extra && `field ${kept.key}`,
    hasChoices && kept.direction === "response" && `choice ${kept.choice}`,
  ]
    .filter(Boolean)
    .join(", ");
}

/** The spans in groups of the same key. Groups in which one escaped come first. */
function grouped(spans, key) {
  const escaped = (group) => group.some((span) => span.escaped);
  return [...Map.groupBy(spans, key).values()].sort((a, b) => escaped(b) - escaped(a));
}

/** The first `most` items, and the rest behind a line that opens them. */
export function folded(items, most, noun, container) {
  const rest = items.slice(most);
  return [
    el(container, items.slice(0, most)),
    rest.length > 0 &&
      el("details", el("summary", plural(rest.length, `more ${noun}`)), el(container, rest)),
  ];
}
