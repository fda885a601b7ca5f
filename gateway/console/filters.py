"""A request's parameters, checked, and what its filters make of an event."""

import re
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Self

from gateway.console.bodies import time_of, timestamp
from gateway.console.kinds import digests, facets, members
from gateway.core.event import Event

LABELS = ("false_alarm", "correct")
_EXACT = ("app", "model", "upstream", "policy")
_SWITCHES = ("leak", "escaped", "refusal", "scanned", "enforced")
_SETS = ("rule", "scorer", "category")
FILTERS = (*_EXACT, "action", *_SETS, *_SWITCHES, "label", "digest", "since", "until")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


class BadRequest(Exception):
    """The message names the cause, and quotes no value."""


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


@dataclass(frozen=True, slots=True)
class Filter:
    equal: Mapping[str, str | bool] = field(default_factory=dict)
    """By facet, as is `within`."""
    within: Mapping[str, str] = field(default_factory=dict)
    label: str | None = None
    digest: str | None = None
    since: str = ""
    until: str = "~"
    """The defaults sort before and after every time."""

    @classmethod
    def parse(cls, given: Mapping[str, str]) -> Self:
        equal: dict[str, str | bool] = {name: given[name] for name in _EXACT if name in given}
        equal |= {name: switch(name, given[name]) for name in _SWITCHES if name in given}
        if "action" in given:
            equal["action"] = choice("action", given["action"], ("pass", "log", "redact", "block"))
        if "label" in given:
            choice("label", given["label"], (*LABELS, "any", "none"))
        for name in (*_SETS, "digest"):
            if given.get(name) == "":
                raise BadRequest(f"{name} must not be empty")
        times = {name: moment(name, given[name]) for name in ("since", "until") if name in given}
        if len(times) == 2 and times["since"] > times["until"]:
            raise BadRequest("since must not be later than until")
        within = {name: members([given[name]]) for name in _SETS if name in given}
        return cls(equal, within, given.get("label"), given.get("digest"), **times)

    def takes(self, event: Event) -> bool:
        """Apart from its labels, which an event does not carry."""
        of = facets(event)
        return (
            self.since <= event.time < self.until
            and all(getattr(of, name) == value for name, value in self.equal.items())
            and all(member in getattr(of, name) for name, member in self.within.items())
            and (self.digest is None or self.digest in digests(event))
        )

    def takes_labels(self, labels: Collection[str]) -> bool:
        if self.label in LABELS:
            return self.label in labels
        return self.label is None or bool(labels) == (self.label == "any")
