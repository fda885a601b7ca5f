// The lines that send an app through the gateway.

import { card, el, fill } from "./dom.js";

const NO_PROXY_HERE = "Point your app at a proxy. Each one prints the lines to paste when it starts.";

async function copyLines({ currentTarget: button }) {
  const block = button.previousElementSibling;
  getSelection().selectAllChildren(block);
  try {
    await navigator.clipboard.writeText(block.textContent);
    fill(button, "Copied");
  } catch {
    fill(button, "Selected: press Ctrl-C"); // Plain HTTP beyond loopback has no clipboard.
  }
}

function copyable(lines) {
  return [
    el("pre", lines.join("\n")),
    el("button", { onclick: copyLines, "aria-live": "polite" }, "Copy"),
  ];
}

function byBaseUrl({ paste, connect }) {
  if (!paste.length) return el("p", NO_PROXY_HERE);
  return [
    el("p", "Paste these where your app starts, then run it as usual."),
    copyable(paste),
    connect.token_required &&
      el(
        "p",
        "Each request also needs an app's token. ",
        "On another machine, use the name by which it reaches this one.",
      ),
  ];
}

function byForwardProxy({ connect }) {
  return card(
    "Or as a forward proxy",
    el("p", "For an app whose base URL cannot be changed. Only upstreams' hosts are decrypted."),
    copyable(connect.forward_proxy),
  );
}

function tokens({ connect }) {
  if (!connect.apps.length) {
    const advice = ["To tell apps apart, give each a token under ", el("code", "apps")];
    return card("Tokens", el("p", advice, " in the policy."));
  }
  return card(
    "Tokens",
    el(
      "p",
      `The policy's apps: ${connect.apps.join(", ")}. Set `,
      el("code", "SCOREGATE_TOKEN"),
      " to your app's token, which the console never shows. ",
      el("code", "scoregate exec"),
      " reads that variable too.",
    ),
    connect.tokens.length > 0 && copyable(connect.tokens),
  );
}

/** The short form, for a view that has no traffic to show yet. */
export function pasteCard(title, status) {
  const more = el(
    "p.muted",
    el("a", { href: "#/connect" }, "The forward proxy and apps' tokens"),
    " have lines of their own. To look around without an app or a key, run ",
    el("code", "scoregate demo"),
    ".",
  );
  return el("div.narrow", card(title, byBaseUrl(status), more));
}

export function showConnect(route, scope, session) {
  const cards = el("div.narrow.stack");
  let shown;
  function draw() {
    const { status } = session;
    // Only a change redraws, so that a button goes on saying "Copied".
    const lines = JSON.stringify([status.paste, status.connect]);
    if (lines === shown) return;
    shown = lines;
    fill(
      cards,
      card("Send an app through the gateway", byBaseUrl(status)),
      status.connect.forward_proxy.length > 0 && byForwardProxy(status),
      tokens(status),
    );
  }
  draw();
  scope.every(1, draw);
  return [el("h1.narrow", "Connect"), cards];
}
