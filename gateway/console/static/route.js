// The address holds the view and its filters: #/feed?app=support

import { query } from "./api.js";

export function current() {
  const address = new URL(`http://page/${location.hash.replace(/^#[/\\]*/, "")}`);
  const [, view, id] = address.pathname.split("/");
  return { view: view || "overview", id, parameters: Object.fromEntries(address.searchParams) };
}

export const link = (view, parameters) => `#/${view}${query(parameters)}`;

export const eventLink = (event) => link(`event/${encodeURIComponent(event.id)}`);

/** The present view, with some parameters changed. Null removes one. Paging and a pause end. */
export function changed(parameters) {
  const now = current();
  const next = { ...now.parameters, cursor: null, paused: null, ...parameters };
  if (next.rule == null) next.min_score = null; // It is a score of that rule.
  return link(now.view, next);
}

export function go(address) {
  location.hash = address;
}

/** View settings, such as the window, that outlive a change of view. They last as long as the tab. */
export const remembered = {
  get: (name) => JSON.parse(sessionStorage.getItem(`setting:${name}`)) ?? undefined,
  set: (name, value) => sessionStorage.setItem(`setting:${name}`, JSON.stringify(value ?? null)),
};
