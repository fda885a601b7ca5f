// An event's scores, each with its reasons and what it found.

import { badge, card, el, empty } from "./dom.js";
import { count, score as figure } from "./format.js";
import { markMasks } from "./marking.js";
import { origin, repeats } from "./values.js";

const MOST_SPANS = 20;

export function scoresCard(event) {
  const rank = (score) => score.value ?? 2;
  // Late scores are appended to the event's list, so a score's place in it is its identity.
  const scores = [...event.scores.entries()]
    .sort(([, a], [, b]) => rank(b) - rank(a))
    .map(([place, score]) => scoreRow(score, place, event.seen));
  const pending = event.pending.map((name) =>
    el("li.score", el("div.row", el("strong", name), el("span.muted.push", "scoring…"))),
  );
  return card(
    "Scores",
    scores.length + pending.length
      ? el("ol.entries", pending, scores)
      : empty("No scorer read this exchange."),
  );
}

function scoreRow(score, place, seen) {
  const details = Object.entries(score.metadata).filter(([, value]) => typeof value !== "object");
  const more = score.spans.length - MOST_SPANS;
  return el(
    "li.score",
    { "data-key": place },
    el(
      "div.row",
      el("strong", score.scorer),
      score.category !== score.scorer && score.category && el("span.muted", score.category),
      score.direction === "request" && badge("quiet", "request"),
      score.value == null
        ? el("span.push", badge("warning", score.error ? "failed" : "undetermined"))
        : [
            el("progress.push", { value: score.value, max: 1, "aria-hidden": "true" }),
            el("span.number", figure(score.value)),
          ],
    ),
    score.error && el("p.toned", { "data-kind": "error" }, score.error),
    score.rationale && el("p.said", markMasks(score.rationale)),
    score.spans.slice(0, MOST_SPANS).map((span) => spanLine(span, seen[span.digest])),
    more > 0 && el("p.muted", `and ${count(more)} more`),
    details.length > 0 &&
      el("p.muted.small", details.map(([name, value]) => `${name}: ${value}`).join(" · ")),
  );
}

function spanLine(span, times) {
  // A span that fired a rule has its repeats under "Flagged values".
  const seen = span.escaped == null && repeats(span.digest, times);
  return el("p", `Characters ${span.start}–${span.end}, ${origin(span)}`, seen && [" · ", seen]);
}
