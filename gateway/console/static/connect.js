// The lines that send an app through the gateway.

import { card, el, fill } from "./dom.js";

export function pasteCard(title, status) {
  const lines = status.paste.join("\n");
  const block = el("pre", lines);
  const copy = el("button", { onclick: copyLines, "aria-live": "polite" }, "Copy");
  async function copyLines() {
    getSelection().selectAllChildren(block);
    try {
      await navigator.clipboard.writeText(lines);
      fill(copy, "Copied");
    } catch {
      fill(copy, "Selected: press Ctrl-C"); // Plain HTTP beyond loopback has no clipboard.
    }
  }
  const steps = lines
    ? [el("p", "Paste these where your app starts, then run it as usual."), block, copy]
    : el("p", "Point your app at a proxy. Each one prints the lines to paste when it starts.");
  const demo = el(
    "p.muted",
    "To tell apps apart, give each a token under ",
    el("code", "apps"),
    " in the policy. To look around without an app or a key, run ",
    el("code", "scoregate demo"),
    ".",
  );
  return el("div.narrow", card(title, steps, demo));
}

export function showConnect(route, scope, session) {
  return [el("h1.narrow", "Connect"), pasteCard("Send an app through the gateway", session.status)];
}
