// Scored text, with what was found in it marked.

import { el } from "./dom.js";

export function markMasks(text) {
  return text
    .split(/(\[REDACTED:[^\]\n]{1,80}\])/)
    .map((part, i) => (i % 2 ? el("mark", part) : part));
}

/** Offsets count code points, where JavaScript's strings count UTF-16 units. */
export function markSpans(text, spans) {
  const points = Array.from(text);
  const parts = [];
  let done = 0;
  for (const span of spans.toSorted((a, b) => a.start - b.start || b.end - a.end)) {
    if (span.end <= done) continue;
    const start = Math.max(span.start, done);
    parts.push(points.slice(done, start).join(""));
    parts.push(el("mark", { title: span.title }, points.slice(start, span.end).join("")));
    done = span.end;
  }
  return [...parts, points.slice(done).join("")];
}
