// The form that swaps a token for the cookie.

import { call } from "./api.js";
import { el, fill } from "./dom.js";

export function signInForm(enter, problem) {
  const token = el("input", {
    id: "token",
    type: "password",
    required: true,
    autocomplete: "current-password",
  });
  const message = el("p.toned", { role: "alert", "data-kind": "error" }, problem);
  async function submit(submission) {
    submission.preventDefault();
    try {
      enter((await call("POST", "session", { token: token.value.trim() })).role);
    } catch (error) {
      fill(message, error.status === 401 ? "That is not this console's token." : error.message);
    }
  }
  return el(
    "form.card.sign-in",
    { onsubmit: submit },
    el("h1", "Sign in"),
    el(
      "p.muted",
      "Open the link that Scoregate printed when it started, or enter the value of ",
      el("code", "SCOREGATE_CONSOLE_TOKEN"),
      ".",
    ),
    el("label", { for: "token" }, "Token"),
    token,
    message,
    el("button.primary", "Sign in"),
  );
}
