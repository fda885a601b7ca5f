// The header's word on what is in force, which rules can make differ from the policy's `mode`.

import { badge } from "./dom.js";

function summary({ enforced, shadow }) {
  if (enforced.length && shadow.length) return ["warning", "Partly enforcing"];
  if (enforced.length) return ["good", "Enforcing"];
  return ["warning", shadow.length ? "Shadow mode" : "Logging only"];
}

/** A sentence or two that name the rules on each side. */
function modeDetails({ in_force: { enforced, shadow } }) {
  const sentences = [
    enforced.length && `Enforced: ${enforced.join(", ")}.`,
    shadow.length && `In shadow mode, so only recorded: ${shadow.join(", ")}.`,
  ];
  return sentences.filter(Boolean).join(" ") || "No rule does more than log.";
}

export function modeBadge(status) {
  const element = badge(...summary(status.in_force));
  element.title = modeDetails(status);
  return element;
}
