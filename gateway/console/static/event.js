// One exchange: what was said, what was found, and what was done about it.

import { allowPanel } from "./allow.js";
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
  const body = el("div.stack.exchange");
  let policy,
    latest = 0;
  // By rule, the digests that are to be allowed, where that is not all of them.
  const chosen = new Map();
  function choose(rule, digests) {
    chosen.set(rule, digests.join(","));
    refresh();
  }
  async function offerFor(rule) {
    const ask = (digests) => scope.get(`events/${route.id}/allow`, { rule, digests });
    // A choice is refused once the policy allows one of its values.
    const offer = await ask(chosen.get(rule))
      .catch((error) => (chosen.delete(rule) ? ask() : Promise.reject(error)))
      .catch((error) => ({ reason: `The policy lines could not be worked out. ${error.message}` }));
    return [rule, offer];
  }
  async function reload() {
    const turn = ++latest;
    const event = await scope.get(`events/${route.id}`);
    policy ??= await scope.get(`policies/${encodeURIComponent(event.policy)}`).catch(() => null);
    const falseAlarms = event.rules.filter((rule) =>
      event.labels.some((entry) => entry.rule === rule && entry.label === "false_alarm"),
    );
    const offers = new Map(await Promise.all(falseAlarms.map(offerFor)));
    if (turn !== latest) return;
    const values = flaggedValues(event);
    fill(
      body,
      el("div.row", el("h1", `Exchange at ${clock(event.time)}`), outcome(event)),
      keyed("headline", headline(event, values, policy)),
      el(
        "div.split",
        { "data-key": "cards" },
        el(
          "div.stack",
          keyed("values", valuesCard(event, values)),
          keyed("text", textCard(event)),
          keyed("rules", rulesCard(event, policy, { scope, session, reload, offers, choose })),
          event.labels.length > 0 &&
            event.record !== "full" &&
            el(
              "p.muted",
              "The labels export leaves out a reply whose flagged value was masked, or whose " +
                "text was cut or not kept. Under record: full, later ones are kept whole.",
            ),
          keyed("scores", scoresCard(event)),
        ),
        el(
          "div.stack",
          factsCard(event),
          card(
            "Policy",
            el("p", el("code", event.policy), policy && ` · ${policy.name}`),
            policy
              ? el(
                  "details",
                  el("summary", "The policy behind this decision"),
                  el("pre", policy.text),
                )
              : empty("Its text is not stored."),
          ),
        ),
      ),
    );
  }
  const refresh = () => scope.attempt(reload);
  refresh();
  // The lines offered for a false alarm are placed in the policy that is in force.
  const offerAgain = () => {
    chosen.clear();
    refresh();
  };
  addEventListener("policy-changed", offerAgain, { signal: scope.signal });
  follow(
    { id: route.id },
    { ready: refresh, new: refresh, update: refresh, gap: refresh },
    scope.signal,
  );
  return body;
}

/** A late score can add a card above others, which must then stay the nodes that they were. */
function keyed(key, element) {
  if (element) element.dataset.key = key;
  return element;
}

function pieceTitle({ direction, channel = "text", tool }) {
  const side = direction === "request" ? "request" : "reply";
  if (tool) return `${channel.replace("_", " ")}: ${tool}`;
  return channel === "text" ? side : `${side}: ${channel.replace("_", " ")}`;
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
    return passage(
      pieceTitle(kept),
      kept.intact ? markSpans(kept.text, spans) : markMasks(kept.text),
      kept.choice > 0 && badge("quiet", `choice ${kept.choice}`),
      kept.cut_short && badge("quiet", "cut short"),
    );
  };
  const snippets = (direction) =>
    (event.snippets ?? [])
      .filter((snippet) => snippet.direction === direction)
      .map(({ piece: key, start, text }) => {
        const kept = event.pieces.find((own) => own.direction === direction && own.key === key);
        const place = badge("quiet", `around character ${count(start)}`);
        return passage(pieceTitle(kept ?? { direction }), markMasks(text), place);
      });
  const pieces = event.pieces.filter((kept) => kept.text);
  const requestUnshown =
    event.record === "excerpt" &&
    !event.snippets?.some((snippet) => snippet.direction === "request") &&
    event.scores.some((found) => found.direction === "request" && found.rules.length > 0);
  const media = event.pieces.filter((kept) => kept.media !== "text").map((kept) => kept.media);
  const note = event.text_withheld
    ? "The read-only token is not shown text kept in full."
    : {
        none: "The policy keeps no text.",
        excerpt:
          "Only an excerpt is kept, with the text around findings. Flagged values are masked " +
          "here, whether or not the app received them. Set record: masked to keep more.",
        masked: "Flagged values are masked here, whether or not the app received them.",
      }[event.record];
  return card(
    "Text",
    event.turns.map((turn) => passage(turn.role, markMasks(turn.text))),
    snippets("request"),
    requestUnshown &&
      el(
        "p.muted",
        "None of the request was kept. Text is kept only around a flagged value, and never " +
          "from the system prompt or from tool definitions.",
      ),
    pieces.length ? pieces.map(piece) : event.excerpt && passage("reply", markMasks(event.excerpt)),
    snippets("response"),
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
      { "data-key": name },
      el(
        "div.row",
        el("a", { href: link("rules", { rule: name }) }, el("strong", name)),
        trigger && [badge(trigger.action), !trigger.enforced && badge("quiet", "shadow")],
        el("span.muted", grounds),
        labelButtons(event, { rule: name }, context),
      ),
      context.offers.has(name) &&
        allowPanel(context.offers.get(name), (digests) => context.choose(name, digests)),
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
