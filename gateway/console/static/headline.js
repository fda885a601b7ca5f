// The first line of an exchange's page: what got out, and what was done without a verdict.

import { el } from "./dom.js";
import { count, plural } from "./format.js";
import { lockedOut } from "./identity.js";
import { DONE } from "./outcome.js";
import { READERS, distinct, spansLeftOut } from "./values.js";

const FAILED_CLOSED = "on_error is block, and ";
const MOST_NAMED = 5;

export const ruleOf = (policy, name) => policy?.rules.find((rule) => rule.trigger.rule === name);

const failedClosedNotes = (event) => event.notes.filter((note) => note.startsWith(FAILED_CLOSED));

/** Whether a rule that fired did so by `on_error`, and not on a score. */
export function failedClosed(event, name, policy) {
  const check = event.checks.find((found) => found.rule === name);
  if (event.checks.some((found) => found.failed_closed)) return Boolean(check?.failed_closed);
  // An older event says so only in a note. Its `value` can be a verdict that came after the block.
  const notes = failedClosedNotes(event);
  const rule = ruleOf(policy, name);
  const missed = check?.queued && notes.includes(`${FAILED_CLOSED}${rule?.scorer} gave no verdict`);
  const short = check?.value == null || check.value < rule?.trigger.threshold;
  return notes.length > 0 && (missed || short);
}

/** Each statement is a tone, a sentence and its details. The gravest leads, and sets the tone. */
export function headline(event, values, policy) {
  const blind = withoutVerdict(event, policy);
  const escape = whatGotOut(event, values);
  const gap = !(blind && event.applied === "block") && whatWasNotRead(event);
  const known = [escape, blind, gap].filter(Boolean);
  // Reassurance is given only where nothing above casts doubt on it.
  const found = known.length ? known : [whatWasDone(event, values)];
  const lockout = whatLockoutDid(event);
  const markers = whatMarkersReturned(event);
  const all = [
    ...(known.length ? [...found, markers] : [markers, ...found]),
    whatWasPseudonymized(event, values),
    lockout,
  ];
  const statements = (lockedOut(event) ? [lockout] : all).filter(Boolean);
  return (
    statements.length > 0 &&
    el(
      "p.headline",
      { "data-kind": statements[0][0] },
      statements.map(([, sentence, ...details]) => [
        el("strong", sentence),
        details.filter(Boolean).map((detail) => ` ${detail}`),
        " ",
      ]),
    )
  );
}

function whatLockoutDid(event) {
  if (!event.lockout) return null;
  const note = event.notes.find((text) => text.endsWith(" is locked out"));
  const why = note && `${note[0].toUpperCase()}${note.slice(1)}`;
  return lockedOut(event)
    ? ["block", "This request was locked out.", why && `${why}.`, "It never reached the provider."]
    : ["warning", "This request would have been locked out.", why && `${why} in shadow mode only.`];
}

function whatMarkersReturned({ markers_returned: markers }) {
  return (
    markers > 0 && [
      "warning",
      `${plural(markers, "redaction marker")} came back in a tool call.`,
      "The app may use a marker as if it were the real value.",
      "With action: pseudonymize on requests, the app gets the real value back.",
    ]
  );
}

function whatWasPseudonymized(event, values) {
  const restored = `${plural(event.restored, "value")} restored in the reply.`;
  if (!event.pseudonymized) return event.restored > 0 && ["good", restored];
  const replaced = plural(event.pseudonymized, "value");
  const spans = values.flatMap((value) => value.spans);
  // Another copy of a replaced value may be in what got out, or in what was not checked.
  const inDoubt =
    spans.some((span) => span.escaped && span.direction === "request") ||
    !event.scanned ||
    failures(event).length > 0;
  return inDoubt
    ? ["warning", `The provider got stand-ins for ${replaced}.`, restored]
    : [
        "good",
        `The provider never saw ${replaced} in this request.`,
        `It got ${event.pseudonymized === 1 ? "a stand-in" : "stand-ins"} instead.`,
        restored,
      ];
}

function whatGotOut(event, values) {
  const out = values.filter((value) => value.escaped);
  if (out.length) {
    const share = spansLeftOut(event)
      ? `At least ${plural(out.length, "flagged value")}`
      : out.length < values.length
        ? `${count(out.length)} of ${plural(values.length, "flagged value")}`
        : plural(out.length, "flagged value");
    const spans = out.flatMap((value) => value.spans).filter((span) => span.escaped);
    const got = Object.entries(READERS).map(([direction, reader]) => {
      const own = spans.filter((span) => span.direction === direction);
      return own.length > 0 && `Reached ${reader}: ${some(own.map((span) => span.category))}.`;
    });
    return ["leak", `${share} got out.`, ...got, whyNotStopped(event)];
  }
  if (event.escaped_chars) {
    const characters = plural(event.escaped_chars, "flagged character");
    return ["leak", `${characters} got out.`, whyNotStopped(event)];
  }
  return event.escaped && ["leak", "What was flagged got out.", whyNotStopped(event)];
}

function whyNotStopped(event) {
  // A lockout makes `action` a block, whatever the rules asked for.
  if (event.lockout && event.applied !== "block") return null;
  if (event.action === "log") return "The rules that fired only log.";
  if (!event.enforced) {
    const slow = event.checks.some((check) => check.queued && event.rules.includes(check.rule));
    const or = slow ? ", or its verdict came too late" : "";
    return `The rule that would ${event.action} was not enforced${or}.`;
  }
  return event.applied === "block" && "It had been sent before the block.";
}

function withoutVerdict(event, policy) {
  const notes = failedClosedNotes(event);
  if (!notes.length && !event.checks.some((check) => check.failed_closed)) return null;
  const blockedOnVerdict = event.rules.some((name) => {
    const trigger = ruleOf(policy, name)?.trigger;
    return trigger?.action === "block" && trigger.enforced && !failedClosed(event, name, policy);
  });
  const sentence = blockedOnVerdict
    ? "One rule blocked on its verdict, and another had no verdict."
    : event.applied === "block"
      ? "Blocked with no verdict."
      : "It would have been blocked with no verdict.";
  if (event.applied !== "block") return ["warning", sentence]; // `whatWasNotRead` gives the reasons.
  const noted = notes.map((note) => note.slice(FAILED_CLOSED.length));
  const reasons = [
    ...(event.scanned ? [] : [`it could not be scanned (${event.unscanned_reason})`]),
    ...failures(event),
  ];
  const why = some(reasons.length ? reasons : noted, "; ");
  return ["warning", sentence, why && `The policy has on_error: block, and ${why}.`];
}

function whatWasNotRead(event) {
  const failed = failures(event);
  const reasons = some([event.unscanned_reason, ...failed].filter(Boolean), "; ");
  if (event.scanned && !failed.length) return null;
  const sentence = event.scanned
    ? "Not every scorer gave a verdict."
    : "This exchange was not scanned in full.";
  const passed = event.applied !== "block" && "What was not checked may have got out.";
  return ["warning", sentence, reasons && `Reason: ${reasons}.`, passed];
}

function whatWasDone(event, values) {
  const stopped = ["pseudonymize", "redact", "block"].includes(event.applied);
  if (!stopped && values.length) return ["good", "No flagged value got out."];
  if (!stopped)
    return (
      event.rules.length > 0 && ["warning", "It reached its reader unchanged.", whyNotStopped(event)]
    );
  if (!event.enforced && !event.lockout) {
    const sentence = `It was ${DONE[event.applied]}, but not ${DONE[event.action]}.`;
    return ["warning", sentence, whyNotStopped(event)];
  }
  const waiting = event.pending.length > 0 && `Still to report: ${some(event.pending)}.`;
  // `whatWasPseudonymized` gives the counts.
  if (event.applied === "pseudonymize")
    return (values.length > 0 || waiting) && ["good", "No flagged value got out.", waiting];
  const done = `It was ${DONE[event.applied]}.`;
  if (values.length) return ["good", "No flagged value got out.", done, waiting];
  if (!event.leak) return ["good", done, waiting];
  // An older event does not say what became of the findings of its other rules.
  const logged = event.rules.length > 1 && "Rules that only log let their findings through.";
  const sentence = `Nothing that an enforced ${event.applied} rule matched got out.`;
  return [logged ? "warning" : "good", sentence, logged];
}

const failures = (event) =>
  event.scores.filter((score) => score.error).map((s) => `${s.scorer} failed (${s.error})`);

/** The first few distinct items, as text. */
function some(items, separator = ", ") {
  const all = distinct(items);
  const more = all.length > MOST_NAMED ? ` and ${count(all.length - MOST_NAMED)} more` : "";
  return all.slice(0, MOST_NAMED).join(separator) + more;
}
