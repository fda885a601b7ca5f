// What would happen if this rule were enforced, or its threshold moved?

import { bars, upright } from "./charts.js";
import { chosenWindow, windowPicker, windowWords } from "./controls.js";
import { badge, el, empty, fill } from "./dom.js";
import { count, moment, percent, plural, score } from "./format.js";
import { DONE } from "./outcome.js";
import { changed, link, remembered } from "./route.js";

export function showRules(route, scope, session) {
  const window = chosenWindow(route, session.status);
  const only = route.parameters.rule;
  const body = el("div.halves");
  const cards = new Map();
  scope.every(3, async () => {
    const data = await scope.get("rules", { window });
    const rules = data.rules.filter((rule) => !only || rule.name === only);
    for (const rule of rules) {
      if (!cards.has(rule.name)) cards.set(rule.name, ruleCard(rule));
      cards.get(rule.name).update(rule, window === "all" ? null : data.since);
    }
    fill(
      body,
      rules.length
        ? rules.map((rule) => cards.get(rule.name).element)
        : empty("No such rule has seen traffic."),
    );
  });
  return [
    el(
      "div.row",
      el("h1", "Rules"),
      only && el("a", { href: changed({ rule: null }) }, "Show all"),
      el("div.row.push.filters", windowPicker(window)),
    ),
    el(
      "p.muted",
      `Scores ${windowWords(window)}. Move a threshold to see how many exchanges would have fired; the policy does not change.`,
    ),
    body,
  ];
}

/** The first bin at or above a threshold. The epsilon undoes 0.07 * 100 being 7.000000000000001. */
const binOf = (threshold) => Math.ceil((threshold ?? 0.5) * 100 - 1e-9);

function ruleCard({ name }) {
  const [head, chart, counts] = [el("div.row"), el("div.histogram"), el("div.counts")];
  const answer = el("p.answer");
  const caveat = el(
    "p.muted.small",
    "A block cuts a stream short, so a higher threshold may catch more than is shown.",
  );
  const versionNote = el("p.note", { "data-kind": "warning" });
  const setting = `slider:${name}`;
  let rule, since;
  const slider = el("input", {
    type: "range",
    min: 0,
    max: 1,
    step: 0.01,
    "aria-label": `Threshold of ${name}`,
    oninput() {
      remembered.set(setting, { value: slider.value, from: rule.threshold });
      drawThreshold();
    },
  });
  const feed = (words, filter) =>
    el("a", { href: link("feed", { rule: name, ...filter }) }, words);

  function drawThreshold() {
    const bin = Math.round(slider.valueAsNumber * 100);
    const reaching = (from) => rule.histogram.slice(from).reduce((sum, n) => sum + n, 0);
    const fired = reaching(bin);
    const change = fired - reaching(binOf(rule.threshold));
    const verb = DONE[rule.action] ? `be ${DONE[rule.action]}` : "fire";
    const versus =
      rule.threshold != null &&
      bin !== binOf(rule.threshold) &&
      ` ${change ? `${count(Math.abs(change))} ${change > 0 ? "more" : "fewer"} than` : "The same as"} at ${score(rule.threshold)}.`;
    fill(
      answer,
      rule.scored
        ? [
            `At ${score(bin / 100)}, `,
            feed([el("strong", count(fired)), ` of ${plural(rule.scored, "exchange")}`], {
              min_score: bin / 100,
              since,
            }),
            ` (${percent(fired, rule.scored)}) would ${verb}.`,
            el("span.muted", versus),
          ]
        : el("span.muted", "No scores yet in this window, so there is nothing to predict from."),
    );
    slider.ariaValueText = answer.textContent;
    // On a linear scale, the clean majority would flatten everything else.
    const drawn = bars(
      rule.histogram.map((n, i) => ({
        value: Math.log1p(n),
        title: `${score(i / 100)}: ${count(n)}`,
      })),
      `Scores of ${name}, on a logarithmic scale`,
    );
    [...drawn.children].forEach((column, i) => column.classList.toggle("below", i < bin));
    if (rule.threshold != null) drawn.append(upright("set", binOf(rule.threshold)));
    fill(chart, drawn);
  }

  function update(latest, windowStart) {
    const version = latest.this_version;
    rule = { ...latest, ...version };
    since = version?.since ?? windowStart;
    // A new threshold in the policy ends the experiment with the old one.
    const moved = remembered.get(setting);
    slider.value = moved?.from === rule.threshold ? moved.value : binOf(rule.threshold) / 100;
    const leftOut = latest.matched - rule.matched;
    versionNote.hidden = !leftOut;
    fill(
      versionNote,
      leftOut > 0 &&
        `This rule's scorer, or what it reads, changed after ${moment(since)}. Only exchanges ` +
          `since then are counted, which leaves out ${count(leftOut)}.`,
    );
    chart.dataset.kind = rule.action ?? "quiet";
    caveat.hidden = !(rule.action === "block" && rule.mode === "enforce" && rule.fired);
    const figure = (words, value) => el("div", el("span.muted", words), el("strong", value));
    fill(
      head,
      el("h2", name),
      rule.action && badge(rule.action),
      rule.mode === "shadow" && badge("quiet", "shadow"),
      !rule.current && badge("quiet", "no longer in the policy"),
      el(
        "span.muted.push",
        [
          rule.scorer,
          rule.categories?.join(", "),
          rule.sample != null && rule.sample < 1 && `samples ${percent(rule.sample, 1)}`,
        ]
          .filter(Boolean)
          .join(" · "),
      ),
    );
    fill(
      counts,
      ["matched", "sampled", "queued", "scored"].map((key) => figure(key, count(rule[key]))),
      figure("fired", feed(count(rule.fired), { since })),
      figure("false alarms", feed(count(rule.labels.false_alarm), { label: "false_alarm" })),
      figure("correct", feed(count(rule.labels.correct), { label: "correct" })),
    );
    drawThreshold();
  }

  const axis = el(
    "div.axis",
    el("span", "0"),
    el("span", "score, with counts on a log scale"),
    el("span", "1"),
  );
  return {
    update,
    element: el(
      "section.card.rule",
      { "aria-label": name, "data-key": name },
      head,
      versionNote,
      answer,
      el("div", chart, slider, axis),
      counts,
      caveat,
    ),
  };
}
