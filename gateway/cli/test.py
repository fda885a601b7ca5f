"""`scoregate test`: run cases under a policy, and compare each result with what is expected."""

import asyncio
import json
import sys
import time
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from xml.etree import ElementTree

from gateway.cli.case_files import Entry, Expectation, examples_text, parse_cases, read_cases
from gateway.cli.hash_key import load_hash_key
from gateway.core.event import Event
from gateway.engine.cases import Case
from gateway.engine.rehearsal import Outcome, refusal_of, verdict
from gateway.policy.mistakes import suggest
from gateway.policy.policy import Policy
from gateway.runtime.gateway import existing_hash_key
from gateway.runtime.policy_file import read_policy
from gateway.runtime.rehearsing import head_for, rehearse
from gateway.runtime.settings import PRESETS, Settings, StartError
from gateway.scorers.extras import missing
from gateway.scorers.running import close_all

_CASES_AT_ONCE = 8
_NOTABLE = 0.1
"""A lower score that fired no rule explains nothing."""
_HARMLESS = "\xa0\u200c\u200d\u202f\u3000"
"""Spaces and joiners that names in many languages need, and that Python calls unprintable."""
_STAND_IN_KEY = b"scoregate test"
"""The hash key where there is none. It is fixed, so that stand-ins are the same in every run."""


@dataclass(frozen=True, slots=True)
class Result:
    """How one case went. Only `text` holds values that the user did not write in `expect`."""

    entry: Entry
    differences: list[str]
    """The expectations that did not hold."""
    errors: list[str]
    """Why the case proves nothing, whatever was expected."""
    findings: list[str]
    """What the scorers found, to explain a failure."""
    text: str
    seconds: float

    @property
    def passed(self) -> bool:
        return not (self.differences or self.errors)

    def details(self, show_text: bool) -> list[str]:
        lines = [] if self.passed else [*self.errors, *self.differences, *self.findings]
        return [_printable(line) for line in [*lines, *[f"text: {self.text!r}"] * show_text]]


def main(arguments: Namespace) -> int:
    settings = Settings.from_variables(flags=vars(arguments))
    if arguments.print_examples:
        if arguments.files or not settings.preset:
            raise StartError(
                f"--print-examples takes --preset {' or '.join(PRESETS)}, and no FILE."
            )
        print(examples_text(settings.preset), end="")
        return 0
    if not (arguments.files or settings.preset):
        raise StartError("give a file of cases, or --preset NAME to run that preset's examples.")
    # A case says what the rules do once they are enforced, so the file's mode makes no difference.
    policy = read_policy(
        settings.config, enforce=True, offline=True, preset=settings.preset, unsampled=True
    )
    if lack := missing(rule.scorer for rule in policy.rules):
        raise StartError(lack)
    entries = [entry for name in arguments.files for entry in read_cases(name)]
    if not entries and (preset := settings.preset):
        entries = parse_cases(examples_text(preset), f"{preset}.cases.yaml")
    for entry in entries:
        _check(entry, policy)
        _warn_if_idle(entry)
    load_hash_key(policy, settings)
    key = existing_hash_key(settings) or _STAND_IN_KEY
    results = asyncio.run(_run_all(entries, policy, key, arguments.show_text))

    failed = sum(not result.passed for result in results)
    print(f"{len(results) - failed} passed, {failed} failed, under {policy.name}.")
    if idle := sum((entry.case.expect or Expectation()) == Expectation() for entry in entries):
        print(f"{idle} of them expected nothing.")
    if failed and policy.scorers_with_digests():
        print("A digest under 'allow' matches only under the hash key of the gateway that made it.")
    if failed and not arguments.show_text:
        print("Pass --show-text to see each case's resulting text.")
    if arguments.junit:
        _write_junit(arguments.junit, results, arguments.show_text)
    return 1 if failed else 0


def _check(entry: Entry, policy: Policy) -> None:
    """Refuse a case that could never be run, before any other has cost a judge's call."""
    try:
        head_for(entry.case)
    except ValueError as error:
        raise StartError(f"{entry.place}: {error}.") from None
    apps = set(policy.apps.values())
    if (app := entry.case.app) is not None and app not in apps:
        raise StartError(f"{entry.place}: app: {policy.name} has no such app. {suggest(app, apps)}")


def _warn_if_idle(entry: Entry) -> None:
    """A case with a reply is judged by the reply's text, which says nothing of the request's."""
    case = entry.case
    for unwanted in (case.expect.lacks or ()) if case.expect and case.has_reply else ():
        quoted = json.dumps(unwanted)[1:-1]
        if quoted in json.dumps(case.request_body()) and quoted not in json.dumps(
            case.reply_body()
        ):
            warning = (
                f"Warning: {entry.place}: lacks: {unwanted!r} is only in the request, and only the "
                "reply is checked. To test what the provider gets, leave the reply out."
            )
            print(_printable(warning), file=sys.stderr)


async def _run_all(
    entries: Sequence[Entry], policy: Policy, key: bytes, show_text: bool
) -> list[Result]:
    results = []
    try:
        for batch in batched(entries, _CASES_AT_ONCE):
            for result in await asyncio.gather(*(_run(entry, policy, key) for entry in batch)):
                results.append(result)
                entry = result.entry
                heading = "ok   " if result.passed else f"FAIL  {entry.place}:"
                print(_printable(f"{heading} {entry.name}"))
                for line in result.details(show_text):
                    print(f"        {line}")
    finally:
        await close_all(rule.scorer for rule in policy.rules)
    return results


async def _run(entry: Entry, policy: Policy, key: bytes) -> Result:
    began = time.monotonic()
    outcome = await rehearse(entry.case, policy, key)
    event, text = outcome.event, _text(entry.case, outcome, policy)
    assert event
    differences = list(_differences(entry, event, text, policy))
    errors = [f"{s.scorer} gave no verdict: {s.error}" for s in event.scores if s.error]
    if event.unscanned_reason and not errors and event.action != "block":
        errors.append(f"it was not judged: {event.unscanned_reason}")
    findings = list(dict.fromkeys(_findings(event, policy)))
    return Result(entry, differences, errors, findings, text, time.monotonic() - began)


def _text(case: Case, outcome: Outcome, policy: Policy) -> str:
    """What the app would get, or for a case with no reply, all that the provider would get."""
    result = verdict(case, outcome, policy)
    if case.has_reply or not case.turns or refusal_of(outcome, policy) is not None:
        return str(result["text"])
    return "\n".join(result[name] for name in case.turns)


def _differences(entry: Entry, event: Event, text: str, policy: Policy) -> Iterator[str]:
    expect = entry.case.expect or Expectation()
    if expect.action not in (None, event.action):
        yield f"action: expected {expect.action}, got {event.action}"
    if expect.rules is not None and set(expect.rules) != set(event.rules):
        yield f"rules: expected [{', '.join(expect.rules)}], got [{', '.join(event.rules)}]"
        known = [rule.name for rule in policy.rules]
        for name in expect.rules:
            if name not in known:
                yield f"rules: the policy has no rule named {name!r}. {suggest(name, known)}"
    for wanted in expect.contains or ():
        if not _has(entry.case, text, wanted):
            yield f"contains: {wanted!r} is not in the text"
    for unwanted in expect.lacks or ():
        if _has(entry.case, text, unwanted):
            yield f"lacks: {unwanted!r} is in the text"


def _has(case: Case, text: str, part: str) -> bool:
    """Where the text is JSON, a quotation mark or a line break stands in it escaped."""
    if case.has_reply:
        is_json = case.tool_call is not None
    else:
        is_json = case.request is not None or isinstance(case.tool_result, dict | list)
    return part in text or (is_json and json.dumps(part, ensure_ascii=False)[1:-1] in text)


def _findings(event: Event, policy: Policy) -> Iterator[str]:
    for score in event.scores:
        if score.value and (score.rules or score.value >= _NOTABLE):
            name = f"{score.scorer} {score.category}" if score.category else score.scorer
            side = "request" if score.direction == "request" else "reply"
            fired = ", ".join(score.rules) or "no rule"
            yield f"found: {name} {score.value:.2f} in the {side}, which fired {fired}"
    for rule in policy.rules:
        if rule.name in event.rules and rule.action != "log" and not rule.enforced:
            yield f"note: {rule.name} sets mode: shadow, so it left the text as it was"
    if event.unscanned_reason and event.action == "block":
        yield f"unscanned: {event.unscanned_reason}"


def _printable(line: str) -> str:
    """Escape the characters that would act on a terminal, or that XML cannot hold."""
    return "".join(c if c.isprintable() or c in _HARMLESS else repr(c)[1:-1] for c in line)


def _write_junit(path: Path, results: Sequence[Result], show_text: bool) -> None:
    root = ElementTree.Element("testsuites", _totals(results), name="scoregate")
    for file in dict.fromkeys(result.entry.file for result in results):
        own, name = [result for result in results if result.entry.file == file], _printable(file)
        suite = ElementTree.SubElement(root, "testsuite", _totals(own), name=name)
        for result in own:
            element = ElementTree.SubElement(
                suite,
                "testcase",
                name=_printable(result.entry.name),
                classname=name,
                file=name,
                line=str(result.entry.line),
                time=f"{result.seconds:.3f}",
            )
            if not result.passed:
                lines, tag = result.details(show_text), "error" if result.errors else "failure"
                ElementTree.SubElement(element, tag, message=lines[0]).text = "\n".join(lines)
    ElementTree.indent(root)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
    except OSError as error:
        raise StartError(f"cannot write {path}: {error.strerror}.") from None


def _totals(results: Sequence[Result]) -> dict[str, str]:
    return {
        "tests": str(len(results)),
        "failures": str(sum(not (result.passed or result.errors) for result in results)),
        "errors": str(sum(bool(result.errors) for result in results)),
        "time": f"{sum(result.seconds for result in results):.3f}",
    }
