// Under a false alarm: the policy lines that would end it, and what else they would clear.

import { el } from "./dom.js";
import { count, plural } from "./format.js";
import { link } from "./route.js";

/** `offer` is the answer of the event's `allow` route. `choose` is given the digests to keep. */
export function allowPanel(offer, choose) {
  if (offer.reason) return el("div.allow", el("p.muted", offer.reason));
  const chosen = offer.values.filter((value) => value.chosen).map((value) => value.digest);
  const option = ({ digest, category, chosen: on }) =>
    el(
      "button",
      {
        "data-key": digest,
        "aria-pressed": String(on),
        disabled: on && chosen.length === 1,
        onclick: () => choose(on ? chosen.filter((own) => own !== digest) : [...chosen, digest]),
      },
      `${category} ${digest.slice(0, 8)}`,
    );
  return el(
    "div.allow",
    offer.values.length > 1 && [
      el("p", "The rule fired on several values. Keep only the harmless ones pressed."),
      el("div.row", { role: "group", "aria-label": "Values to allow" }, offer.values.map(option)),
    ],
    offer.values_left_out > 0 &&
      el("p.muted", `${plural(offer.values_left_out, "more value")} not offered.`),
    el("p", instruction(offer, chosen.length)),
    el("pre", offer.paste.column == null ? `${offer.paste.text.trimEnd()}\n` : offer.paste.text),
    el(
      "div.row",
      el("button", { onclick: copy }, "Copy"),
      el("span.muted", { "aria-live": "polite" }),
    ),
    el("p.effect", effect(offer)),
    el(
      "p.muted.small",
      "A digest matches only under this gateway's hash key. The change makes a new version of " +
        "the scorer's rules, so the Rules page counts them afresh.",
    ),
    chosen.length === 1 &&
      el("p", el("a", { href: link("feed", { digest: chosen[0] }) }, "Exchanges with this value")),
  );
}

function instruction({ policy, scorer, paste: { under, line, column } }, values) {
  const aim = `To have ${scorer} allow ${values > 1 ? "these values" : "this value"} everywhere`;
  const preset = policy.match(/^the (\S+) preset$/)?.[1];
  const hasFile = !preset && policy !== "the built-in policy";
  const file = hasFile ? policy : "scoregate.yaml";
  const place =
    line == null
      ? `merge this into ${under} in ${file}`
      : column != null
        ? `paste this into line ${line} of ${file}, after the bracket at column ${column}`
        : under
          ? `paste this after line ${line} of ${file}, under ${under}`
          : `paste this at the end of ${file}`;
  if (hasFile) return `${aim}, ${place}.`;
  const init = el("code", `scoregate init${preset ? ` --preset ${preset}` : ""}`);
  return [`${aim}, run `, init, `, ${place}, and restart with that file.`];
}

function effect({ cleared, still_flagged: still, complete, clears_this: clearsThis }) {
  const exchanges = plural(cleared, "stored exchange");
  return [
    `This would clear ${complete ? "" : "at least "}${exchanges}: no rule would fire there.`,
    still > 0 && ` In ${count(still)} more, another value or rule would still fire.`,
    !clearsThis && " This exchange would still be flagged.",
    !complete && " Only the newest were counted.",
  ];
}

async function copy({ currentTarget: button }) {
  const lines = button.closest(".allow").querySelector("pre");
  const note = button.nextElementSibling;
  try {
    await navigator.clipboard.writeText(lines.textContent);
    note.textContent = "Copied.";
  } catch {
    // A page that is served over plain HTTP from another machine has no clipboard.
    getSelection().selectAllChildren(lines);
    note.textContent = "The lines are selected. Copy them from there.";
  }
}
