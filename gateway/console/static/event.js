// One exchange: what was said, what was found, and what was done about it.

import { follow } from "./api.js";
import { badge, card, el, empty, facts, fill } from "./dom.js";
import { clock, count, day, milliseconds, plural, score } from "./format.js";
import { failedClosed, headline, ruleOf } from "./headline.js";
import { conversationOf, userOf } from "./identity.js";
import { labelButtons } from "./labels.js";
import { markMasks, markSpans } from "./marking.js";
import { outcome } from "./outcome.js";
import { link } from "./route.js";
import { scoresCard } from "./scores.js";
import { flaggedValues, origin, valuesCard } from "./values.js";

export function showEvent(route, scope, session) {
  const body = el("div.stack");
  let policy,
    policyBlock,
    latest = 0;
  async function reload() {
    const turn = ++latest;
    const event = await scope.get(`events/${route.id}`);
    policy ??= await scope.get(`policies/${encodeURIComponent(event.policy)}`).catch(() => null);
    if (turn !== latest) return;
    if (policy)
      policyBlock ??= el(
        "details",
        el("summary", "The policy behind this decision"),
        el("pre", policy.text),
      );
    const values = flaggedValues(event);
    fill(
      body,
      el("div.row", el("h1", `Exchange at ${clock(event.time)}`), outcome(event)),
      headline(event, values, policy),
      el(
        "div.split",
        el(
          "div.stack",
          valuesCard(event, values),
          textCard(event),
          rulesCard(event, policy, { scope, session, reload }),
          event.labels.length > 0 &&
            event.record !== "full" &&
            el(
              "p.muted",
              "The labels export leaves out a reply whose flagged value was masked, or whose " +
                "text was cut or not kept. Under record: full, later ones are kept whole.",
            ),
          scoresCard(event),
        ),
        el(
          "div.stack",
          factsCard(event),
          card(
            "Policy",
            el("p", el("code", event.policy), policy && ` · ${policy.name}`),
            policyBlock ?? empty("Its text is not stored."),
          ),
        ),
      ),
    );
  }
  const refresh = () => scope.attempt(reload);
  refresh();
  follow(
    { id: route.id },
    { ready: refresh, new: refresh, update: refresh, gap: refresh },
    scope.signal,
  );
  return body;
}

function textCard(event) {
  const passage = (title, text, ...notes) =>
    el("div.passage", el("div.row", el("h3", title), notes), el("p.said", { dir: "auto" }, text));
  const piece = (kept) => {
    const spans = event.scores
      .filter((found) => found.direction === kept.direction)
      .flatMap((found) =>
        found.spans.map((span) => ({
          ...span,
          title: `${found.category ?? found.scorer}, ${origin(span)}`,
        })),
      )
      .filter((span) => span.piece === kept.key);
    const side = kept.direction === "request" ? "request" : "reply";
    const title = kept.tool
      ? `${kept.channel.replace("_", " ")}: ${kept.tool}`
      : kept.channel === "text"
        ? side
        : `${side}: ${kept.channel}`;
    return passage(
      title,
      kept.intact ? markSpans(kept.text, spans) : markMasks(kept.text),
      kept.choice > 0 && badge("quiet", `choice ${kept.choice}`),
      kept.cut_short && badge("quiet", "cut short"),
    );
  };
  const pieces = event.pieces.filter((kept) => kept.text);
  const media = event.pieces.filter((kept) => kept.media !== "text").map((kept) => kept.media);
  const note = event.text_withheld
    ? "The read-only token is not shown text kept in full."
    : {
        none: "The policy keeps no text.",
        excerpt:
          "Only an excerpt is kept. Flagged values are masked here, whether or not the app " +
          "received them. Set record: masked to keep more.",
        masked: "Flagged values are masked here, whether or not the app received them.",
      }[event.record];
  return card(
    "Text",
    event.turns.map((turn) => passage(turn.role, markMasks(turn.text))),
    pieces.length ? pieces.map(piece) : event.excerpt && passage("reply", markMasks(event.excerpt)),
    media.length > 0 && el("p.muted", `Not kept: ${media.join(", ")}.`),
    event.pieces_left_out > 0 &&
      el("p.muted", `${plural(event.pieces_left_out, "more piece")} not kept.`),
    note && el("p.muted.small", event.scanned || event.excerpt ? note : "No text was read."),
  );
}

function rulesCard(event, policy, context) {
  const entry = (name) => {
    const trigger = ruleOf(policy, name)?.trigger;
    const value = event.checks.find((check) => check.rule === name)?.value;
    const grounds = failedClosed(event, name, policy)
      ? "no verdict, and on_error is block"
      : value == null
        ? "no verdict"
        : trigger && `scored ${score(value)}, threshold ${score(trigger.threshold)}`;
    return el(
      "li",
      el(
        "div.row",
        el("a", { href: link("rules", { rule: name }) }, el("strong", name)),
        trigger && [badge(trigger.action), !trigger.enforced && badge("quiet", "shadow")],
        el("span.muted", grounds),
        labelButtons(event, { rule: name }, context),
      ),
    );
  };
  return card(
    "Rules that fired",
    event.rules.length ? el("ol.entries", event.rules.map(entry)) : empty("None."),
  );
}

function factsCard(event) {
  const filter = (name) =>
    event[name] && el("a", { href: link("feed", { [name]: event[name] }) }, event[name]);
  const timing = (name) => name in event.timings && milliseconds(event.timings[name]);
  return card(
    "Exchange",
    facts([
      ["Time", `${day(event.time)}, ${clock(event.time)}`],
      ["App", filter("app")],
      ["User", userOf(event)],
      [
        "Conversation",
        event.conversation && [conversationOf(event), event.conversation_inferred && " (inferred)"],
      ],
      ["Trace", filter("trace_id")],
      ["Model", filter("model")],
      ["Upstream", filter("upstream")],
      ["Format", event.format && `${event.format}, ${event.stream ? "streamed" : "buffered"}`],
      ["Status", event.status ?? "No answer"],
      [
        "Stand-ins",
        event.pseudonymized + event.restored > 0 &&
          `${count(event.pseudonymized)} replaced, ${count(event.restored)} restored`,
      ],
      ["Error", event.error],
      ["Lockout", event.lockout && el("code", event.lockout)],
      ["Notes", event.notes.join("; ")],
      ["Upstream wait", timing("upstream_ms")],
      ["Added latency", timing("added_ms")],
      ["Total", timing("total_ms")],
      ["Id", el("code", event.id)],
    ]),
  );
}
