// Signing in, and choosing the view.

import { call, NO_ANSWER } from "./api.js";
import { banner, warnings } from "./banners.js";
import { showConnect } from "./connect.js";
import { showConversation } from "./conversation.js";
import { el, empty, fill } from "./dom.js";
import { showEvent } from "./event.js";
import { forgetPlaces, showFeed } from "./feed.js";
import { moment } from "./format.js";
import { showLockouts } from "./lockouts.js";
import { modeBadge } from "./mode.js";
import { showOverview } from "./overview.js";
import { current, go } from "./route.js";
import { showRules } from "./rules.js";
import { Scope } from "./scope.js";
import { searchLink, showSearch } from "./search.js";
import { signInForm } from "./sign-in.js";

const VIEWS = new Map([
  ["overview", ["Overview", showOverview]],
  ["feed", ["Live feed", showFeed]],
  ["event", ["Event", showEvent]],
  ["conversation", ["Conversation", showConversation]],
  ["rules", ["Rules", showRules]],
  ["lockouts", ["Lockouts", showLockouts]],
  ["connect", ["Connect", showConnect]],
  ["search", ["Search", showSearch]],
]);
const STALE_MS = 5000;
const find = (selector) => document.querySelector(selector);
const main = find("main");
/** `stale` is true while the status is overdue. A `freshness` event announces each change. */
const session = { role: null, status: null, stale: false };
const failures = { status: null, view: null };
let statusScope, viewScope, shownView, shownBanners, answeredAt, overdue;

function showBanners() {
  const messages = new Set(
    Object.values(failures)
      .filter(Boolean)
      .map((error) => error.message),
  );
  if (session.stale) messages.delete(NO_ANSWER);
  const all = [...messages].map((message) => ["error", message, ""]);
  if (session.stale) {
    const shown = answeredAt ? `What is shown is stale: it is from ${moment(answeredAt)}.` : "";
    all.push(["error", NO_ANSWER, shown]);
  }
  if (session.status) all.push(...warnings(session.status));
  // A screen reader would announce them again at each redraw.
  if (shownBanners === JSON.stringify(all)) return;
  shownBanners = JSON.stringify(all);
  fill(find("#banners"), all.map(banner));
}

function scopeFor(name) {
  failures[name] = null;
  return new Scope((error) => {
    failures[name] = error;
    showBanners();
  });
}

function showView() {
  const route = current();
  const [title, show] = VIEWS.get(route.view) ?? [
    "Not found",
    () => empty("There is no such view."),
  ];
  viewScope?.end();
  viewScope = scopeFor("view");
  showBanners();
  document.title = `${title} · Scoregate`;
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.dataset.view === route.view ? "page" : null;
  }
  find("#search input").value = (route.view === "search" && route.parameters.q) || "";
  fill(main, el("div.stack", show(route, viewScope, session)));
  if (shownView && shownView !== route.view) {
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  shownView = route.view;
}

function setStale(stale) {
  if (session.stale === stale) return;
  session.stale = stale;
  showBanners();
  dispatchEvent(new CustomEvent("freshness", { detail: { stale } }));
}

function stopWaiting() {
  clearTimeout(overdue);
  overdue = null;
}

/** A frozen gateway keeps its connections open, so only the wait for an answer gives it away. */
async function freshStatus(scope) {
  overdue ??= setTimeout(() => setStale(true), STALE_MS);
  const status = await scope.get("status");
  stopWaiting();
  return status;
}

async function readStatus() {
  const before = session.status?.policy.hash;
  const { policy } = (session.status = await freshStatus(statusScope));
  if (before && before !== policy.hash) dispatchEvent(new Event("policy-changed"));
  answeredAt = Date.now();
  setStale(false);
  const mode = modeBadge(session.status);
  fill(find("#policy"), el("code", { title: policy.name }, policy.hash.slice(0, 8)), mode);
}

function setRole(role) {
  statusScope?.end();
  viewScope?.end();
  Object.assign(session, { role, status: null, stale: false });
  stopWaiting();
  forgetPlaces();
  answeredAt = null;
  Object.assign(failures, { status: null, view: null });
  find("nav").hidden = find("#search").hidden = find("#sign-out").hidden = !role;
  find("#read-only").hidden = role !== "read";
  fill(find("#policy"));
  showBanners();
}

function enter(role) {
  setRole(role);
  statusScope = scopeFor("status");
  statusScope.every(2, async () => {
    const first = !session.status;
    await readStatus();
    if (first) showView();
  });
}

function leave(problem) {
  setRole(null);
  fill(main, signInForm(enter, problem));
  find("main input").focus();
}

async function start() {
  const token = /^#token=(.+)/.exec(location.hash)?.[1];
  if (token) history.replaceState(null, "", `${location.pathname}#/`);
  try {
    const asked = token
      ? call("POST", "session", { token: decodeURIComponent(token) })
      : call("GET", "session");
    enter((await asked).role);
  } catch (error) {
    if (error.status !== 401) leave(error.message);
    else
      leave(token && "The token in that link is not this console's. It may have restarted since.");
  }
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme
    ? dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
  localStorage.setItem("theme", dataset.theme);
}

addEventListener("hashchange", () => {
  if (location.hash.startsWith("#token=")) start();
  else if (session.status) showView();
});
addEventListener("signed-out", () => session.role && leave("Your session has ended."));
find("#sign-out").onclick = () =>
  statusScope.attempt(async () => {
    await call("DELETE", "session");
    leave();
  });
find("#search").onsubmit = (submit) => {
  submit.preventDefault();
  const address = searchLink(find("#search input").value);
  if (address === location.hash) showView();
  else go(address);
};
history.scrollRestoration = "manual"; // A view is drawn after the browser would restore its place.
find("#theme").onclick = switchTheme;
start();
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
