// Events as a list, one line each.

import { el } from "./dom.js";
import { moment } from "./format.js";
import { conversationOf, userOf } from "./identity.js";
import { markMasks } from "./marking.js";
import { failures, outcome } from "./outcome.js";
import { eventLink } from "./route.js";

const EXCERPT_CHARS = 400;

/** `number` is the exchange's place on its conversation's page, which needs no links to itself. */
export function eventRow(event, number) {
  const text = event.excerpt
    ? markMasks(event.excerpt.slice(0, EXCERPT_CHARS))
    : el("span.muted", event.unscanned_reason ?? event.error ?? "No reply text kept");
  const failed = new Set(failures(event).map(({ scorer, error }) => `${scorer}: ${error}`));
  const causes = [...failed].join("; ");
  return el(
    "li",
    el(
      "a.event",
      { href: eventLink(event) },
      el("time.muted", { datetime: event.time }, number && `#${number} `, moment(event.time)),
      el("span.app", event.app ?? "–"),
      el("span.model.muted", event.model ?? "–"),
      el("span.outcome", outcome(event)),
      el(
        "span.fired",
        event.rules.join(", "),
        event.pending.length > 0 && el("span.muted", event.rules.length ? " …" : "scoring…"),
      ),
      el("span.excerpt", causes && el("span.failure", causes), text),
    ),
    !number && el("div.who", who("User", userOf(event)), who("Conversation", conversationOf(event))),
  );
}

const who = (kind, link) => el("span", link && [el("span.kind", `${kind} `), link]);

export const eventList = (rows) => el("ol.events", rows);

export function eventHeadings() {
  const headings = ["Time", "App", "Model", "Outcome", "Rules fired", "Reply"];
  return el(
    "div.headings",
    { "aria-hidden": "true" },
    el("div.event", headings.map((text) => el("span", text))),
    el("div.who", el("span", "User"), el("span", "Conversation")),
  );
}
