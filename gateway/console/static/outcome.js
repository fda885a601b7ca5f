// What happened to an exchange, in a few words.

import { badge } from "./dom.js";
import { count } from "./format.js";
import { lockedOut } from "./identity.js";

/** Every action, weakest first, and the word for it once it is carried out. */
export const DONE = {
  pass: "passed",
  log: "logged",
  pseudonymize: "pseudonymized",
  redact: "redacted",
  block: "blocked",
};

/** The scores that are missing because their scorer failed. */
export const failures = (event) => event.scores.filter((score) => score.error);

/** An exchange whose flagged values all became stand-ins worked as intended, so it is no leak. */
export const isLeak = (event) => event.leak && (event.escaped || event.applied !== "pseudonymize");

export function outcome(event) {
  if (lockedOut(event)) return [badge("block", "locked out")];
  const withheld = event.action !== event.applied && event.action !== "log";
  const done = event.action === "log" ? "log" : event.applied;
  const shadow = badge(event.action, event.lockout ? "would lock out" : `would ${event.action}`);
  shadow.toggleAttribute("data-shadow");
  const shown = [
    event.escaped ? badge("leak", "got out") : isLeak(event) && badge("log", "leak"),
    !event.scanned && badge("unscanned"),
    event.refusal && badge("refusal"),
    (event.error || event.status >= 400) && badge("error"),
    failures(event).length > 0 && badge("error", "scorer failed"),
    event.markers_returned > 0 && badge("warning", "marker returned"),
    event.pseudonymized > 0 && badge("pseudonymize", `${count(event.pseudonymized)} pseudonymized`),
    event.restored > 0 && badge("pseudonymize", `${count(event.restored)} restored`),
    (done === "redact" || done === "block") && badge(done, DONE[done]),
    (withheld || event.lockout) && shadow,
  ].filter(Boolean);
  return shown.length ? shown : [badge(done, DONE[done])];
}
