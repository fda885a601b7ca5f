// What the header's search box found. A single match opens at once.

import { card, el, empty, fill, table } from "./dom.js";
import { count, moment } from "./format.js";
import { conversationLink, userLink } from "./identity.js";
import { eventLink, link } from "./route.js";

const MAX_CHARS = 800;
const KINDS = {
  event: ["Exchange", eventLink],
  user: ["User", ({ app, id }) => userLink(app, id)],
  conversation: ["Conversation", ({ app, id }) => conversationLink(app, id)],
  trace_id: ["Trace", ({ app, id }) => link("feed", { app: app ?? "", trace_id: id })],
  digest: ["Digest", ({ id }) => link("feed", { digest: id })],
};

const addressOf = (match) => KINDS[match.kind][1](match);

/** Of a text that is too long to send, such as a whole reply, only the possible ids are kept. */
export function searchLink(typed) {
  const text = typed.trim();
  const ids = text.length > MAX_CHARS && text.match(/[0-9a-f]{16,}/gi)?.join(" ");
  return link("search", { q: (ids || text).slice(0, MAX_CHARS) });
}

export function showSearch(route, scope, session) {
  const { q } = route.parameters;
  const body = el("div", empty(q ? "Searching…" : "Type in the search box above."));
  if (q)
    scope.attempt(async () => {
      const { matches, more } = await scope.get("search", { q });
      // Replaced, so that Back does not land on a page that leads forward again.
      if (matches.length === 1) location.replace(addressOf(matches[0]));
      else fill(body, matches.length ? listed(matches, more) : nothing(q, session.status));
    });
  return [el("h1", "Search"), body];
}

function listed(matches, more) {
  const rows = matches.map((match) => [
    [
      el("span.muted", `${KINDS[match.kind][0]} `),
      el("a", { href: addressOf(match) }, el("bdi", match.id)),
    ],
    match.app ?? "–",
    count(match.exchanges),
    moment(match.last),
  ]);
  return card(
    more ? `The first ${matches.length} matches. Type more to narrow them.` : `${rows.length} matches`,
    el("div.matches", table(["Match", "App", "#Exchanges", "Last seen"], rows)),
  );
}

function nothing(text, { store }) {
  return card(
    "Nothing found",
    el("p", "No stored exchange, user, conversation, trace or digest matches ", el("q", text), "."),
    el(
      "p.muted",
      "An event id or a digest needs its first 4 characters, and any other id has to be whole, ",
      "in its own case. Text is not searched. Every reply has its event's id in the header ",
      el("code", "x-scoregate-id"),
      ". ",
      "An exchange is stored a moment after its reply ends. ",
      store.oldest && `The oldest that is still kept is from ${moment(store.oldest)}.`,
    ),
    text.includes("[REDACTED:") &&
      el("p", el("a", { href: link("feed", { action: "redact" }) }, "List the redacted exchanges")),
  );
}
