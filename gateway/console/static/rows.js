// Events as a list, one line each.

import { el } from "./dom.js";
import { moment } from "./format.js";
import { markMasks } from "./marking.js";
import { outcome } from "./outcome.js";
import { eventLink } from "./route.js";

const EXCERPT_CHARS = 400;

export function eventRow(event) {
  const text = event.excerpt
    ? markMasks(event.excerpt.slice(0, EXCERPT_CHARS))
    : el("span.muted", event.unscanned_reason ?? event.error ?? "No text kept");
  return el(
    "li",
    el(
      "a.event",
      { href: eventLink(event) },
      el("time.muted", { datetime: event.time }, moment(event.time)),
      el("span.app", event.app ?? "–"),
      el("span.model.muted", event.model ?? "–"),
      el("span.outcome", outcome(event)),
      el(
        "span.fired",
        event.rules.join(", "),
        event.pending.length > 0 && el("span.muted", event.rules.length ? " …" : "scoring…"),
      ),
      el("span.excerpt", text),
    ),
  );
}

export const eventList = (rows) => el("ol.events", rows);

export function eventHeadings() {
  const headings = ["Time", "App", "Model", "Outcome", "Rules fired", "Reply"];
  return el(
    "div.event.headings",
    { "aria-hidden": "true" },
    headings.map((text) => el("span", text)),
  );
}
