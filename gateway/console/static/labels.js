// Saying whether a rule or a scorer was right.

import { call, query } from "./api.js";
import { el } from "./dom.js";
import { plural } from "./format.js";

const LABELS = { false_alarm: "False alarm", correct: "Correct" };

/** `subject` is {rule} or {scorer}. Pressing the chosen label again takes it back. */
export function labelButtons(event, subject, { scope, session, reload }) {
  const about = (entry) =>
    subject.rule ? entry.rule === subject.rule : !entry.rule && entry.scorer === subject.scorer;
  const chosen = event.labels.find(about)?.label;
  const path = `events/${encodeURIComponent(event.id)}/labels`;
  const press = (label) =>
    scope.attempt(async () => {
      await (label === chosen
        ? call("DELETE", path + query(subject))
        : call("POST", path, { ...subject, label }));
      await reload();
    });
  const readOnly = session.role !== "admin";
  const button = ([label, words]) =>
    el(
      "button",
      {
        "aria-pressed": String(label === chosen),
        disabled: readOnly,
        title: readOnly && "The read-only token cannot label",
        onclick: () => press(label),
      },
      words,
    );
  return el(
    "div.segments.push",
    { role: "group", "aria-label": `Label ${subject.rule ?? subject.scorer}` },
    Object.entries(LABELS).map(button),
  );
}

/** The feed's control that downloads the labels, or says why there is nothing to download. */
export function labelExport(filters) {
  const href = `api/labels/export${query(filters)}`;
  async function start(click) {
    click.preventDefault();
    // A redraw can keep older nodes in place of these, so the note is found from the click.
    const note = click.currentTarget.nextElementSibling;
    const answer = await fetch(href).catch(() => null);
    if (!answer?.ok) {
      const problem = await answer?.json().catch(() => null);
      note.textContent = problem?.error ?? "The console is not answering.";
      return;
    }
    const [rows, leftOut] = ["Rows", "Left-Out"].map((name) =>
      Number(answer.headers.get(`X-Scoregate-${name}`)),
    );
    await answer.body.cancel();
    note.textContent = exportNote(rows, leftOut);
    if (rows) el("a", { href, download: "labels.jsonl" }).click();
  }
  return el(
    "span.label-export",
    el("a.button", { href, "aria-label": "Export Labels", onclick: start }, "Labels"),
    el("span.muted", { "aria-live": "polite" }),
  );
}

function exportNote(rows, leftOut) {
  if (rows) return leftOut ? `${leftOut} left out: their text was masked or not kept.` : "";
  if (!leftOut)
    return "Nothing to export: no exchange here has a label. Open one, and press False alarm or Correct.";
  return (
    `Nothing to export: the text behind ${plural(leftOut, "label")} was masked, cut or not kept. ` +
    "Under record: full, later exchanges are kept whole, and the admin token can export them."
  );
}
