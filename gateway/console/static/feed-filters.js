// The feed's filter controls. Each one changes the address, which holds the filters.

import { names, picker } from "./controls.js";
import { el } from "./dom.js";
import { moment } from "./format.js";
import { DONE } from "./outcome.js";
import { changed, go, link } from "./route.js";

const LABELS = new Map([
  ["false_alarm", "False alarm"],
  ["correct", "Correct"],
  ["any", "Labelled"],
  ["none", "Not labelled"],
]);
const TOGGLES = [
  ["Leaks", "leak", "true"],
  ["Got out", "escaped", "true"],
  ["Pseudonymized", "pseudonymized", "true"],
  ["Refusals", "refusal", "true"],
  ["Unscanned", "scanned", "false"],
];
const OUTCOMES = [
  ["Any outcome", { action: null, enforced: null }],
  ...["block", "redact", "pseudonymize"].flatMap((action) => [
    [DONE[action], { action, enforced: "true" }],
    [`would ${action}`, { action, enforced: "false" }],
    [`${DONE[action]} or would ${action}`, { action, enforced: null }],
  ]),
  ...["log", "pass"].map((action) => [DONE[action], { action, enforced: null }]),
];
const PERIODS = [
  ["Any time", null],
  ["Last 15 minutes", "15m"],
  ["Last hour", "1h"],
  ["Last 6 hours", "6h"],
  ["Last 24 hours", "24h"],
  ["Last 7 days", "7d"],
  ["Last 30 days", "30d"],
].map(([words, since]) => [words, { since, until: null }]);

const isTime = (value) => /^\d{4}-.*T/.test(value) && !Number.isNaN(Date.parse(value));

/** The API reads a time that has no zone as UTC, and a browser would read it as local. */
const dateOf = (time) => new Date(/T[\d:.]+$/.test(time) ? `${time}Z` : time);

/** Which of a menu's choices the filters are set to, if any. */
const chosenOf = (choices, filters) =>
  choices.find(([, set]) => Object.keys(set).every((name) => set[name] === (filters[name] ?? null)));

export function filterBar(filters, scope) {
  const [app, model, rule] = ["app", "model", "rule"].map((name) => picker(name, filters[name]));
  Promise.all([
    scope.get("overview", { window: "all" }),
    scope.get("rules", { window: "all" }),
  ]).then(
    ([overview, { rules }]) => {
      app.offer(names(overview.by_app));
      model.offer(names(overview.by_model));
      rule.offer(names(rules));
    },
    (error) => scope.signal.aborted || scope.report(error),
  );
  const toggle = ([words, name, value]) => {
    const on = filters[name] === value;
    return el(
      "button",
      { "aria-pressed": String(on), onclick: () => go(changed({ [name]: on ? null : value })) },
      words,
    );
  };
  const inMenus = [OUTCOMES, PERIODS].flatMap((choices) =>
    Object.keys(chosenOf(choices, filters)?.[1] ?? {}),
  );
  const hasControl = ([name, value]) =>
    ["app", "model", "rule", "label", ...inMenus].includes(name) ||
    TOGGLES.some((t) => t[1] === name && t[2] === value);
  const range = rangeForm(filters);
  const between = el(
    "button",
    {
      "aria-expanded": "false",
      onclick() {
        range.hidden = !range.hidden;
        between.ariaExpanded = String(!range.hidden);
      },
    },
    "Between…",
  );
  return el(
    "div.row.filters",
    { role: "group", "aria-label": "Filters" },
    el("div.segments", TOGGLES.map(toggle)),
    app,
    model,
    rule,
    menu("outcome", OUTCOMES, filters),
    picker("label", filters.label, [...LABELS.keys()], LABELS),
    menu("time", PERIODS, filters),
    between,
    range,
    Object.entries(filters)
      .filter((filter) => !hasControl(filter))
      .map((filter) => chip(filter, filters)),
    Object.keys(filters).length > 0 && el("a.button", { href: link("feed") }, "Clear"),
  );
}

/** A menu in which each choice sets several filters. The first choice clears them. */
function menu(subject, choices, filters) {
  const chosen = chosenOf(choices, filters);
  const select = el(
    "select",
    {
      "aria-label": `Filter by ${subject}`,
      "data-set": chosen !== choices[0],
      onchange: () => go(changed(choices[select.selectedIndex][1])),
    },
    choices.map((choice) => el("option", { selected: choice === chosen }, choice[0])),
    !chosen && el("option", { selected: true, disabled: true }, `Custom ${subject}`),
  );
  return select;
}

/** Two fields for `since` and `until`, in the reader's time zone. */
function rangeForm(filters) {
  const field = (time) => {
    const date = isTime(time) && dateOf(time);
    const local = date && new Date(date - date.getTimezoneOffset() * 60000).toISOString();
    return el("input", { type: "datetime-local", step: 1, value: local && local.slice(0, 19) });
  };
  const [from, to] = [field(filters.since), field(filters.until)];
  const utc = ({ value }) => (value ? new Date(value).toISOString() : null);
  const onsubmit = (submit) => {
    submit.preventDefault();
    go(changed({ since: utc(from), until: utc(to) }));
  };
  return el(
    "form.row.range",
    { hidden: true, onsubmit },
    el("label", el("span", "From"), from),
    el("label", el("span", "Until"), to),
    el("button.primary", "Apply"),
  );
}

function chip([name, value], filters) {
  const timed = ["since", "until"].includes(name) && isTime(value);
  const words =
    name === "min_score" && filters.rule
      ? `scored ${value} or more, fired or not`
      : `${name}: ${timed ? moment(dateOf(value)) : value}`;
  return el(
    "a.button.chip",
    { href: changed({ [name]: null }), "aria-label": `Remove the filter ${words}` },
    el("bdi", words),
    "\u00a0×",
  );
}
