"""`scoregate eval`"""

import asyncio
import json
import sys
from argparse import Namespace
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from gateway.cli.eval import report as reports
from gateway.cli.eval.labels import truth
from gateway.cli.eval.measures import Case, ThresholdSweep, judge_row, judge_spans, worst
from gateway.cli.hash_key import load_hash_key
from gateway.cli.rows import read_rows
from gateway.cli.scan import preview, scan_rows
from gateway.policy.compiling import logging_only
from gateway.policy.mistakes import suggest
from gateway.policy.policy import Policy
from gateway.runtime.policy_file import read_policy
from gateway.runtime.settings import Settings, StartError


def main(arguments: Namespace) -> int:
    if not 0 < arguments.threshold <= 1:
        raise StartError("--threshold should be above 0, and at most 1.")
    if not 0 <= arguments.false_alarm_rate <= 1:
        raise StartError("--false-alarm-rate should be from 0 to 1, such as 0.01 for 1%.")
    if plot := arguments.plot:
        reports.require_plotting()
        if plot.suffix not in (".png", ".svg", ".pdf") or not plot.parent.is_dir():
            raise StartError(
                "--plot should name a .png, .svg or .pdf file in a folder that exists."
            )
    settings = Settings.from_variables(flags=vars(arguments))
    policy = read_policy(settings.config, offline=True, preset=settings.preset)
    load_hash_key(policy, settings)
    policy = logging_only(policy, _listed(arguments.scorer), _listed(arguments.categories or ""))
    cases = asyncio.run(_score(policy, arguments))
    if not cases:
        raise StartError("there are no rows to measure.")
    report = _report(policy, cases, arguments)
    if arguments.plot:
        reports.plot(report, arguments.plot)
    if arguments.json:
        print(json.dumps(reports.as_json(report)))
    else:
        reports.show(report)
    return 0


def _listed(names: str) -> list[str]:
    return [name.strip() for name in names.split(",")]


def _categories(policy: Policy, chosen: str | None) -> tuple[set[str], bool]:
    """The categories that count, and whether any others that turn up count too."""
    scorers = [rule.scorer.scorer for rule in policy.rules]
    known = {category for scorer in scorers for category in scorer.categories}
    open_ended = any(scorer.open_categories for scorer in scorers)
    for category in _listed(chosen) if chosen and not open_ended else ():
        if category not in known:
            raise StartError(f"there is no category '{category}'. {suggest(category, known)}")
    return (set(_listed(chosen)), False) if chosen else (known, open_ended)


async def _score(policy: Policy, arguments: Namespace) -> list[Case]:
    categories, open_ended = _categories(policy, arguments.categories)
    assumed = None if arguments.assume is None else arguments.assume == "positive"
    # Every label is read first, so that a mistake in one costs no judge calls.
    labelled = [
        (file, row, truth(row, file, assumed))
        for file in arguments.files
        for row in read_rows(file, arguments.format)
    ]
    names = {None, *(rule.scorer.name for rule in policy.rules)}
    # The console's export says which scorer each label is about.
    own = [x for x in labelled if "event" not in x[1].fields or x[1].fields.get("scorer") in names]
    if own and len(own) < len(labelled):
        print(f"Left out: {len(labelled) - len(own)} labels on other scorers.", file=sys.stderr)
        labelled = own
    column = (arguments.by or "source").lower()
    if arguments.by and labelled and not any(column in row.fields for _, row, _ in labelled):
        raise StartError(f"no row has '{column}'. {suggest(column, labelled[0][1].fields)}")
    spellings = {category.lower(): category for category in categories}
    types = {s.category for *_, label in labelled if isinstance(label, list) for s in label}
    if open_ended:
        spellings = {kind.lower(): kind for kind in types} | spellings
    if ignored := sorted(kind for kind in types if kind.lower() not in spellings):
        print(f"Spans of these types are not counted: {ignored}", file=sys.stderr)
    cases: list[Case] = []
    errors: Counter[str] = Counter()
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("Scoring", total=len(labelled))
        async for row, result in scan_rows(policy, [row for _, row, _ in labelled]):
            file, _, label = labelled[len(cases)]
            scores = [
                replace(s, category=spellings.get((s.category or "").lower(), s.category))
                for s in result.decision.scores
                if open_ended or s.category in (None, *categories)
            ]
            if isinstance(label, bool):
                positives, negatives = judge_row(scores, label)
            else:
                marked = [
                    span._replace(category=known)
                    for span in label
                    if (known := spellings.get(span.category.lower()))
                ]
                positives, negatives = judge_spans(scores, marked, arguments.exact)
            cell = row.fields.get(column)
            group = ("" if cell is None else str(cell).strip()) or Path(file).name
            undetermined = all(score.value is None for score in result.decision.scores)
            cases.append(Case(row, file, group, positives, negatives, undetermined))
            errors.update({f"{s.scorer}: {s.error}" for s in result.decision.scores if s.error})
            bar.advance(task)
    for error, count in errors.most_common(5):
        print(f"On {count} of {len(cases)} rows, {error}", file=sys.stderr)
    return cases


def _report(policy: Policy, cases: list[Case], arguments: Namespace) -> reports.EvalReport:
    groups: defaultdict[str, list[Case]] = defaultdict(list)
    for case in cases:
        groups[case.group].append(case)
    sweep, threshold = ThresholdSweep(cases), arguments.threshold
    return reports.EvalReport(
        scorer=arguments.scorer,
        overall=sweep.at(threshold),
        groups={name: ThresholdSweep(own).at(threshold) for name, own in sorted(groups.items())},
        sweep=[sweep.at(step / 100) for step in range(1, 101)],
        target_rate=arguments.false_alarm_rate,
        at_target=sweep.lowest_threshold(arguments.false_alarm_rate),
        mistakes=[
            {"kind": kind, "value": value, "file": case.file, "line": case.row.line}
            | {"text": preview(policy, case.row)}
            for kind, value, case in worst(cases, threshold, max(arguments.worst, 0))
        ],
    )
