// The users and conversations that are locked out, and lifting a lockout.

import { call } from "./api.js";
import { badge, card, el, empty, fill, table } from "./dom.js";
import { count, moment, plural } from "./format.js";
import { conversationLink, userLink } from "./identity.js";
import { eventLink } from "./route.js";

const LINKS = { user: userLink, conversation: conversationLink };
const MOST_ROWS = 500;
const HEADINGS = ["Who", "App", "Why", "Since", "Until", "Mode", "Action"];

export function showLockouts(route, scope, session) {
  const body = el("div.lockouts");
  const readOnly = session.role !== "admin";
  const lift = (lockout) =>
    scope.attempt(async () => {
      // A 404 means that the lockout has just ended, which is what was wanted.
      await call("DELETE", `lockouts/${encodeURIComponent(lockout.id)}`).catch((error) => {
        if (error.status !== 404) throw error;
      });
      await load();
    });
  const row = (lockout) => [
    [
      el("span.muted", `${lockout.per} `),
      el("a", { href: LINKS[lockout.per](lockout.app, lockout.subject) }, lockout.subject),
    ],
    lockout.app ?? "–",
    el(
      "a",
      { href: eventLink({ id: lockout.event_id }), title: "The exchange of the last strike" },
      `${plural(lockout.strikes, "strike")}: ${lockout.rules.join(", ")}`,
    ),
    el("time", { datetime: lockout.since }, moment(lockout.since)),
    el("time", { datetime: lockout.until }, moment(lockout.until)),
    lockout.shadow ? badge("warning", "shadow") : badge("block", "enforced"),
    el(
      "button",
      {
        disabled: readOnly,
        title: readOnly && "The read-only token cannot lift a lockout",
        onclick: () => lift(lockout),
      },
      "Lift",
    ),
  ];
  async function load() {
    const { lockouts } = await scope.get("lockouts");
    const listed = lockouts.slice(0, MOST_ROWS);
    if (!lockouts.length) return fill(body, empty("Nobody is locked out."));
    fill(
      body,
      card(
        `${count(lockouts.length)} in force`,
        table(HEADINGS, listed.map(row), { keys: listed.map(({ id }) => id), sorted: "Since" }),
        lockouts.length > MOST_ROWS &&
          el("p.muted.small", `These are the newest ${MOST_ROWS}. scoregate lockouts lists all.`),
      ),
    );
  }
  scope.every(2, load);
  return [
    el("h1", "Lockouts"),
    el(
      "p.muted",
      "The policy's lockouts refuse a user or a conversation that keeps firing rules. Lifting one also forgets its strikes. A shadow lockout refuses nothing.",
    ),
    body,
  ];
}
