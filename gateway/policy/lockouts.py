"""The policy's `lockouts`, and how firings add up to one in the shared state.

Each exchange that fires a listed rule is a strike. The state is only ever added to, and every
process draws the same lockout from the same strikes, so none has to be in charge.
"""

import hashlib
import json
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from gateway.core.ids import Per, Subject
from gateway.core.state import FIELDS, SharedState
from gateway.core.verdict import Trigger
from gateway.policy.alerts import ALL_RULES, Duration, Names, stands_for
from gateway.policy.mistakes import Mistake, suggest

_LONGEST_WINDOW = 86400


class LockoutEntry(BaseModel):
    """One entry under `lockouts`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    rules: Names
    per: Per
    after: int = Field(ge=1, le=FIELDS, strict=True)
    within: Duration
    duration: Duration = Field(alias="for")
    mode: Literal["enforce", "shadow"] | None = None
    """By default the policy's, which loading fills in."""

    def key(self, subject: Subject) -> str:
        """The key of the subject's strikes and lockout. It outlives a change of the durations."""
        identity = repr((subject.digest, sorted(self.rules), self.after))
        return hashlib.sha256(identity.encode()).hexdigest()[:24]


@dataclass(frozen=True, slots=True)
class Lockout:
    """A user or a conversation that is, or lately was, locked out. Times are Unix seconds."""

    id: str
    per: Per
    app: str | None
    subject: str
    rules: tuple[str, ...]
    since: float
    until: float
    enforced: bool
    event_id: str
    """The exchange that made the last strike."""

    @classmethod
    def parse(cls, stored: str) -> "Lockout":
        fields = {k: v for k, v in json.loads(stored).items() if k in cls.__dataclass_fields__}
        return replace(cls(**fields), rules=tuple(fields["rules"]))


def lockout_mistakes(entries: Sequence[LockoutEntry], rules: Sequence[str]) -> Iterator[Mistake]:
    for place, entry in enumerate(entries):
        for name in entry.rules:
            if not any(stands_for(name, rule) for rule in rules):
                message = f"no rule is named '{name}'. {suggest(name, [*rules, ALL_RULES])}"
                yield Mistake(("lockouts", place, "rules"), message)


class Lockouts:
    """Counts strikes, and finds, lists and lifts lockouts."""

    def __init__(self, entries: Sequence[LockoutEntry], state: SharedState) -> None:
        self._entries, self._state = entries, state

    def strike(self, subjects: Iterable[Subject], event_id: str, fired: Sequence[Trigger]) -> None:
        """Count an exchange in which these rules fired on a verdict. It counts once at most."""
        for entry, subject in self._pairs(subjects):
            listed = [t for t in fired if any(stands_for(name, t.rule) for name in entry.rules)]
            # A rule in shadow mode must change nothing, so its strikes lock nobody out.
            mode = "enforce" if any(trigger.enforced for trigger in listed) else "shadow"
            key = entry.key(subject)
            known = {s.value for s in self._state.fields("strikes", key) if s.field == event_id}
            if listed and not known & {mode, "enforce"}:
                self._state.put("strikes", key, mode, entry.within, field=event_id)
                self._lockout(entry, subject)

    def find(self, subjects: Iterable[Subject]) -> Lockout | None:
        """The lockout that is on one of these subjects, an enforced one if there is any."""
        found = [
            replace(lockout, enforced=lockout.enforced and entry.mode == "enforce")
            for entry, subject in self._pairs(subjects)
            if (lockout := self._lockout(entry, subject))
        ]
        return max(found, key=lambda lockout: (lockout.enforced, lockout.until), default=None)

    def active(self) -> list[Lockout]:
        """Every lockout in force, newest first."""
        stored = (Lockout.parse(entry.value) for entry in self._state.entries("lockouts"))
        current = [lockout for lockout in stored if lockout.until > time.time()]
        return sorted(current, key=lambda lockout: -lockout.since)

    def lift(self, lockout_id: str) -> bool:
        """End a lockout now, and forget its strikes. Returns False if none is in force."""
        lockout = self._stored(lockout_id)
        if lockout is None or lockout.until <= time.time():
            return False
        self._store(replace(lockout, until=time.time()))
        return True

    def _pairs(self, subjects: Iterable[Subject]) -> Iterator[tuple[LockoutEntry, Subject]]:
        return ((entry, s) for s in subjects for entry in self._entries if entry.per == s.per)

    def _lockout(self, entry: LockoutEntry, subject: Subject) -> Lockout | None:
        """The subject's lockout. Strikes that several processes made may only now add up to one."""
        key, now = entry.key(subject), time.time()
        last = self._stored(key)
        current = last if last and last.until > now else None
        if current and (current.enforced or entry.mode != "enforce"):
            return current
        # Strikes up to the end of the last lockout have been paid for.
        floor = last.until if last and not current else last.since if last else 0
        strikes = [s for s in self._state.fields("strikes", key) if s.written > floor]
        enforced = [s for s in strikes if s.value == "enforce" and entry.mode == "enforce"]
        counted = enforced if len(enforced) >= entry.after or current else strikes
        if len(counted) < entry.after:
            return current
        final = counted[entry.after - 1]
        lockout = Lockout(
            id=key,
            per=subject.per,
            app=subject.app,
            subject=subject.id,
            rules=entry.rules,
            since=final.written,
            until=final.written + entry.duration,
            enforced=counted is enforced,
            event_id=final.field,
        )
        self._store(lockout)
        return lockout if lockout.until > now else None

    def _stored(self, key: str) -> Lockout | None:
        entry = self._state.get("lockouts", key)
        return Lockout.parse(entry.value) if entry else None

    def _store(self, lockout: Lockout) -> None:
        # It is kept past its end for as long as one of its strikes could still count.
        seconds = max(0, lockout.until - time.time()) + _LONGEST_WINDOW
        self._state.put("lockouts", lockout.id, json.dumps(asdict(lockout)), seconds)
