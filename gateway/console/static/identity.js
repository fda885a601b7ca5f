// An exchange's user and conversation as links, and the lockout that it met.

import { el } from "./dom.js";
import { link } from "./route.js";

// The same id in two apps is two users, so each link carries the app. An empty app means none.
export const userLink = (app, user, filters) => link("feed", { ...filters, app: app ?? "", user });

export const conversationLink = (app, id) => link("conversation", { app: app ?? "", id });

const named = (href, id) => el("a", { href, title: id }, el("bdi", id));

export const userOf = ({ app, user }) => user && named(userLink(app, user), user);

export const conversationOf = ({ app, conversation }) =>
  conversation && named(conversationLink(app, conversation), conversation);

/** Whether a lockout refused the request. Rules see only the requests that a lockout lets by. */
export const lockedOut = (event) =>
  Boolean(event.lockout) &&
  event.applied === "block" &&
  event.status == null &&
  event.rules.length === 0;
