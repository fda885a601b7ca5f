"""Checks a request's parameters, and turns them into a filter on events."""

import re
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple, Self, get_args

from gateway.console.bodies import time_of, timestamp
from gateway.core.event import Event
from gateway.core.ids import stored_forms
from gateway.core.score import Score
from gateway.core.verdict import Action

FLAGGED = 0.5
"""The least score that the `scorer` and `category` filters count."""
LABELS = ("false_alarm", "correct")
_EXACT = ("app", "model", "upstream", "policy")
_SWITCHES = (
    "leak",
    "escaped",
    "refusal",
    "scanned",
    "enforced",
    "pseudonymized",
    "markers_returned",
)
_SETS = ("rule", "scorer", "category")
IDS = ("user", "conversation", "trace_id")
"""From the widest to the narrowest. Their values have no bound, so they are not facets."""
_OTHERS = ("min_score", "label", "digest", "since", "until")
FILTERS = (*_EXACT, "action", *_SETS, *_SWITCHES, *IDS, *_OTHERS)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_SEPARATOR = "\x1f"


class BadRequest(Exception):
    """A request that gets HTTP 400. The message names the cause, and quotes no value."""


def parameters(given: Iterable[tuple[str, str]], known: Collection[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, value in given:
        if name not in known:
            takes = ", ".join(known) or "none"
            raise BadRequest(f"there is no parameter {name!r:.40}; this takes {takes}")
        if name in found:
            raise BadRequest(f"{name} can be given only once")
        found[name] = value.encode(errors="replace").decode()
    return found


def choice(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise BadRequest(f"{name} must be one of {', '.join(choices)}")
    return value


def switch(name: str, value: str) -> bool:
    return choice(name, value, ("true", "false")) == "true"


def moment(name: str, value: str) -> str:
    if age := re.fullmatch("([0-9]{1,9})([smhd])", value):
        return timestamp(max(0, time.time() - int(age[1]) * _SECONDS[age[2]]))
    try:
        # An unescaped + in a query arrives as a space.
        parsed = datetime.fromisoformat(re.sub(r"(T[\d:.]+) (?=\d\d:?\d\d$)", r"\1+", value))
        return time_of(parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC))
    except (ValueError, OverflowError):
        raise BadRequest(
            f"{name} must be a time such as 2030-01-02T03:04:05Z, or an age such as 15m, 24h or 7d"
        ) from None


class Facets(NamedTuple):
    """An event's value for each filter. The last three are sets, written by `members`."""

    app: str
    model: str
    upstream: str
    policy: str
    action: str
    leak: bool
    escaped: bool
    refusal: bool
    scanned: bool
    enforced: bool
    pseudonymized: bool
    markers_returned: bool
    rule: str
    scorer: str
    category: str


def members(names: Iterable[str]) -> str:
    """A set as text, in which `members([name])` occurs if the name is in it."""
    return _SEPARATOR.join(("", *sorted(set(names)), ""))


def facets(event: Event) -> Facets:
    flagged = [score for score in event.scores if (score.least or 0) >= FLAGGED]
    return Facets(
        event.app or "",
        event.model or "",
        event.upstream,
        event.policy,
        event.action,
        event.leak,
        event.escaped,
        event.refusal,
        event.scanned,
        event.enforced,
        event.pseudonymized > 0,
        event.markers_returned > 0,
        members(event.rules) if event.rules else "",
        members(score.scorer for score in flagged) if flagged else "",
        members(score.category for score in flagged if score.category) if flagged else "",
    )


def digests(event: Event) -> dict[str, Score]:
    return {span.digest: score for score in event.scores for span in score.spans if span.digest}


def rule_scores(event: Event) -> dict[str, float]:
    """The value that each rule held against its threshold, if it got one."""
    return {check.rule: check.value for check in event.checks if check.value is not None}


class MinScore(NamedTuple):
    """A rule, and the least that it must have scored, whether or not it fired."""

    rule: str
    value: float

    @classmethod
    def parse(cls, given: Mapping[str, str]) -> Self:
        if "rule" not in given:
            raise BadRequest("min_score needs a rule")
        text = given["min_score"]
        if not re.fullmatch(r"[01]|[01]?\.[0-9]{1,20}", text) or float(text) > 1:
            raise BadRequest("min_score must be a number from 0 to 1")
        return cls(given["rule"], float(text))

    def matches(self, event: Event) -> bool:
        return rule_scores(event).get(self.rule, -1) >= self.value


@dataclass(frozen=True, slots=True)
class Filter:
    """The conditions that select events, for a page, an export or the live feed."""

    equal: Mapping[str, str | bool] = field(default_factory=dict)
    """The value that each of these facets must have."""
    within: Mapping[str, str] = field(default_factory=dict)
    """The member that each of these facets, which are sets, must hold."""
    label: str | None = None
    digest: str | None = None
    since: str = ""
    until: str = "~"
    """The defaults sort before and after every time."""
    ids: Mapping[str, Collection[str]] = field(default_factory=dict)
    """For each of `IDS` that was given, the forms in which an event may hold it."""
    min_score: MinScore | None = None

    @classmethod
    def parse(cls, given: Mapping[str, str], hash_key: bytes) -> Self:
        """`hash_key` finds the ids that are stored as keyed digests."""
        equal: dict[str, str | bool] = {name: given[name] for name in _EXACT if name in given}
        equal |= {name: switch(name, given[name]) for name in _SWITCHES if name in given}
        if "action" in given:
            equal["action"] = choice("action", given["action"], get_args(Action.__value__))
        if "label" in given:
            choice("label", given["label"], (*LABELS, "any", "none"))
        for name in (*_SETS, "digest"):
            if given.get(name) == "":
                raise BadRequest(f"{name} must not be empty")
        for name in IDS:
            if name in given and not given[name].strip():
                raise BadRequest(f"{name} must not be empty")
        ids = {name: stored_forms(hash_key, given[name]) for name in IDS if name in given}
        if "trace_id" in ids:
            ids["trace_id"] = {given["trace_id"].strip().lower()}
        times = {name: moment(name, given[name]) for name in ("since", "until") if name in given}
        if len(times) == 2 and times["since"] > times["until"]:
            raise BadRequest("since must not be later than until")
        within = {name: members([given[name]]) for name in _SETS if name in given}
        if min_score := MinScore.parse(given) if "min_score" in given else None:
            del within["rule"]  # The rule need not have fired.
        label, digest = given.get("label"), given.get("digest")
        return cls(equal, within, label, digest, ids=ids, min_score=min_score, **times)

    def matches(self, event: Event) -> bool:
        """Whether the event passes every filter but `label`: an event does not carry labels."""
        actual = facets(event)
        return (
            self.since <= event.time < self.until
            and all(getattr(actual, name) == value for name, value in self.equal.items())
            and all(member in getattr(actual, name) for name, member in self.within.items())
            and all(getattr(event, name) in forms for name, forms in self.ids.items())
            and (self.digest is None or self.digest in digests(event))
            and (self.min_score is None or self.min_score.matches(event))
        )

    def matches_labels(self, labels: Collection[str]) -> bool:
        if self.label in LABELS:
            return self.label in labels
        return self.label is None or bool(labels) == (self.label == "any")
