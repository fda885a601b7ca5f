// Controls that keep their state in the address.

import { el, fill } from "./dom.js";
import { changed, go, remembered } from "./route.js";

const WINDOWS = {
  "15m": "15 minutes",
  "1h": "hour",
  "6h": "6 hours",
  "24h": "24 hours",
  "7d": "7 days",
  "30d": "30 days",
  all: null,
};

export const windowWords = (window) =>
  WINDOWS[window] ? `in the last ${WINDOWS[window]}` : "on record";

/**
 * The address's window, or else the one last chosen in any view. Until there is one, a young store
 * gets a short window, so that its charts are not one bar.
 */
export function chosenWindow(route, status) {
  const { window } = route.parameters;
  if (Object.hasOwn(WINDOWS, window)) remembered.set("window", window);
  const minutes = (Date.now() - new Date(status.store.oldest ?? Date.now())) / 60000;
  return window ?? remembered.get("window") ?? (minutes < 14 ? "15m" : minutes < 58 ? "1h" : "24h");
}

export function windowPicker(chosen) {
  const button = (window) =>
    el(
      "button",
      { "aria-pressed": String(window === chosen), onclick: () => go(changed({ window })) },
      window,
    );
  return el(
    "div.segments",
    { role: "group", "aria-label": "Time window" },
    Object.keys(WINDOWS).map(button),
  );
}

/** A menu for one filter. Its `offer` method sets the choices. */
export function picker(name, chosen, choices = [], wording = new Map()) {
  let values = [];
  const menu = el("select", {
    "aria-label": `Filter by ${name}`,
    "data-set": chosen != null,
    onchange: () => go(changed({ [name]: values[menu.selectedIndex] })),
  });
  menu.offer = (offered) => {
    const next = [...new Set([null, ...offered.toSorted(), chosen ?? null])];
    if (JSON.stringify(next) === JSON.stringify(values)) return;
    values = next;
    const words = (value) =>
      value === null ? `Any ${name}` : (wording.get(value) ?? (value || `(no ${name})`));
    fill(
      menu,
      values.map((value) => el("option", { "data-key": JSON.stringify(value) }, words(value))),
    );
    menu.selectedIndex = values.indexOf(chosen ?? null);
  };
  menu.offer(choices);
  return menu;
}

/** The API counts rare names together under this one, which no filter finds. */
export const OTHER = "(other)";

export const names = (groups) =>
  groups.map((group) => group.name ?? "").filter((name) => name !== OTHER);
