// Saying whether a rule or a scorer was right.

import { call, query } from "./api.js";
import { el } from "./dom.js";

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
