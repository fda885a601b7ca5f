"""The policy's `lockouts`, and how firings add up to one in the shared state.

Each exchange that fires a listed rule is a strike. Every process draws the same lockout from the
same strikes, so none has to be in charge.

A subject has one key per policy entry, in each of two tables. In `strikes`, its fields are event
ids. In `lockouts`, its fields are:

- `enforce` and `shadow`: the latest lockout of each mode. They are apart so that a shadow lockout
  never delays an enforced one.
- `lifted`: the time of the last lift. A process that has yet to hear of it cannot overwrite it.
- `announced enforce` and `announced shadow`: the lockouts that the console has alerted on.
"""

import hashlib
import json
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter

from gateway.core.ids import Per, Subject
from gateway.core.state import FIELDS, Entry, SharedState
from gateway.core.verdict import Trigger
from gateway.policy.alerts import ALL_RULES, LongDuration, Names, stands_for
from gateway.policy.mistakes import Mistake, suggest

_MODES = ("enforce", "shadow")
_RECORD_SLACK = 60
"""Extra seconds for which a record is kept, so that the console sees even a short lockout."""


def _count(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number of strikes, such as 3")
    return value


class LockoutEntry(BaseModel):
    """One entry under `lockouts`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    rules: Names
    per: Per
    after: Annotated[int, Field(ge=1, le=FIELDS), BeforeValidator(_count)]
    within: LongDuration
    duration: LongDuration = Field(alias="for")
    mode: Literal["enforce", "shadow"] | None = None
    """By default the policy's, which loading fills in."""

    @property
    def signature(self) -> str:
        """What the entry is known by after a reload. Its durations and mode may change."""
        return _digest(self.per, sorted(set(self.rules)), self.after)

    def key(self, subject: Subject) -> str:
        """The key of the subject's strikes and lockout."""
        return _digest(subject.digest, self.signature)

    def counts(self, rule: str) -> bool:
        return any(stands_for(name, rule) for name in self.rules)


@dataclass(frozen=True, slots=True)
class Lockout:
    """A user or a conversation that is, or lately was, locked out. Times are Unix seconds."""

    id: str
    per: Per
    app: str | None
    subject: str
    rules: tuple[str, ...]
    """The rules that fired in its strikes."""
    strikes: int
    since: float
    until: float
    enforced: bool
    event_id: str
    """The exchange that made the last strike."""
    entry: str
    """The signature of the policy's entry."""

    @classmethod
    def parse(cls, stored: str) -> "Lockout":
        return _LOCKOUT.validate_json(stored)


class _Strike(NamedTuple):
    """One exchange that counts against a subject."""

    event_id: str
    time: float
    subject: Subject
    rules: list[str]
    enforced: bool

    @classmethod
    def parse(cls, stored: Entry) -> "_Strike":
        return cls(stored.field, stored.written, *_STRIKE.validate_json(stored.value))


_LOCKOUT = TypeAdapter(Lockout)
_STRIKE = TypeAdapter(tuple[Subject, list[str], bool])
_ANNOUNCED = TypeAdapter(tuple[float, float])


def check_stored(stored: Entry) -> None:
    """Raise `ValueError` if a strike, or a field of `lockouts`, could not be read."""
    if stored.table == "strikes":
        _Strike.parse(stored)
    elif stored.field in _MODES:
        Lockout.parse(stored.value)
    elif stored.field == "lifted":
        float(stored.value)
    else:
        _ANNOUNCED.validate_json(stored.value)


def lockout_mistakes(entries: Sequence[LockoutEntry], rules: Sequence[str]) -> Iterator[Mistake]:
    places: dict[str, int] = {}
    for place, entry in enumerate(entries):
        for name in entry.rules:
            if name != ALL_RULES and not any(stands_for(name, rule) for rule in rules):
                message = f"no rule is named '{name}'. {suggest(name, [*rules, ALL_RULES])}"
                yield Mistake(("lockouts", place, "rules"), message)
        if (first := places.setdefault(entry.signature, place)) != place:
            message = f"has the same 'rules', 'per' and 'after' as lockouts[{first}]. Change one."
            yield Mistake(("lockouts", place), message)


class Lockouts:
    """Counts strikes, and finds, lists and lifts the lockouts of one policy's entries."""

    def __init__(self, entries: Sequence[LockoutEntry], state: SharedState) -> None:
        self._entries, self._state = entries, state

    @property
    def revision(self) -> object:
        """Stays equal until a strike, a lockout or an entry of the policy changes."""
        return self._entries, self._state.changes["strikes"], self._state.changes["lockouts"]

    def strike(self, subjects: Iterable[Subject], event_id: str, fired: Sequence[Trigger]) -> None:
        """Count an exchange in which these rules fired on a verdict. It counts once at most."""
        for entry, subject in self._pairs(subjects):
            if not (listed := [trigger for trigger in fired if entry.counts(trigger.rule)]):
                continue
            # A rule in shadow mode must change nothing, so its strikes lock nobody out.
            enforced, key = any(trigger.enforced for trigger in listed), entry.key(subject)
            known = (s for s in self._state.fields("strikes", key) if s.field == event_id)
            if not any(_Strike.parse(stored).enforced >= enforced for stored in known):
                value = json.dumps([subject, [trigger.rule for trigger in listed], enforced])
                self._state.put("strikes", key, value, entry.within, field=event_id)
                self._lockout(entry, key)

    def find(self, subjects: Iterable[Subject]) -> Lockout | None:
        """The lockout that is on one of these subjects, an enforced one if there is any."""
        found = (self._lockout(entry, entry.key(s)) for entry, s in self._pairs(subjects))
        return max(filter(None, found), key=lambda one: (one.enforced, one.until), default=None)

    def settle(self) -> None:
        """Add up the strikes that several processes made at once, each unaware of the others'."""
        if not self._entries:
            return
        stored = self._state.entries("strikes")
        newest, fewest = {s.key: s for s in stored}, min(entry.after for entry in self._entries)
        for key, count in Counter(s.key for s in stored).items():
            if count >= fewest:
                self.find([_Strike.parse(newest[key]).subject])

    def active(self) -> list[Lockout]:
        """Every lockout in force, newest first."""
        keys = {lockout.id: entry for entry, lockout, _ in self._records()}
        found = (self._in_force(entry, key) for key, entry in keys.items())
        return sorted(filter(None, found), key=lambda lockout: -lockout.since)

    def lift(self, lockout_id: str) -> Lockout | None:
        """End a lockout now, and forget its strikes. Returns None if it is not in force."""
        for entry in self._entries:
            if lockout := self._in_force(entry, lockout_id):
                # The clock of the process that made a strike may be ahead of this one's.
                struck = (stored.written for stored in self._state.fields("strikes", lockout_id))
                moment = max(time.time(), lockout.since, *struck)
                seconds = max(lockout.until - time.time(), entry.duration) + entry.within
                seconds += _RECORD_SLACK
                self._state.put("lockouts", lockout_id, repr(moment), seconds, field="lifted")
                return lockout
        return None

    def unannounced(self) -> list[Lockout]:
        """The lockouts that `mark_announced` was not called for, even if they have ended."""
        found = []
        for _, lockout, stored in self._records():
            if mark := self._field(lockout.id, f"announced {stored.field}"):
                # Two processes can draw one lockout from different strikes, so its times may move.
                since, until = _ANNOUNCED.validate_json(mark.value)
                if lockout.since < until and not since <= self._lifted(lockout.id) < lockout.since:
                    continue
            found.append(lockout)
        return found

    def mark_announced(self, lockout: Lockout) -> None:
        mode = "enforce" if lockout.enforced else "shadow"
        if record := self._field(lockout.id, mode):
            # The mark outlasts the record, even if another process writes that again.
            seconds = record.expires - lockout.since + _RECORD_SLACK
            value = json.dumps([lockout.since, lockout.until])
            self._state.put("lockouts", lockout.id, value, seconds, field=f"announced {mode}")

    def _pairs(self, subjects: Iterable[Subject]) -> Iterator[tuple[LockoutEntry, Subject]]:
        return ((entry, s) for s in subjects for entry in self._entries if entry.per == s.per)

    def _lockout(self, entry: LockoutEntry, key: str) -> Lockout | None:
        """The lockout in force under a key, after adding up the key's strikes."""
        for mode in _MODES if entry.mode == "enforce" else ["shadow"]:
            current = self._in_force(entry, key)
            if current and (current.enforced or mode == "shadow"):
                return current
            self._add_up(entry, key, mode)
        return self._in_force(entry, key)

    def _add_up(self, entry: LockoutEntry, key: str, mode: str) -> None:
        """Store a lockout of this mode, if there are enough strikes for one."""
        if len(stored := self._state.fields("strikes", key)) < entry.after:
            return
        now, lifted, enforced = time.time(), self._lifted(key), mode == "enforce"
        # Strikes up to the end of the last lockout have been paid for.
        earlier = (one for one in self._stored(key) if one.enforced or not enforced)
        floor = max(now - entry.within, lifted, *(o.until for o in earlier if o.since > lifted))
        strikes = [_Strike.parse(strike) for strike in stored if strike.written > floor]
        counted = [strike for strike in strikes if strike.enforced or not enforced][: entry.after]
        if len(counted) < entry.after:
            return
        last = counted[-1]
        lockout = Lockout(
            id=key,
            per=last.subject.per,
            app=last.subject.app,
            subject=last.subject.id,
            rules=tuple(sorted({rule for strike in counted for rule in strike.rules})),
            strikes=entry.after,
            since=last.time,
            until=last.time + entry.duration,
            enforced=enforced,
            event_id=last.event_id,
            entry=entry.signature,
        )
        # The record is kept past its end for as long as one of its strikes could still count.
        seconds = max(0, lockout.until - now) + entry.within + _RECORD_SLACK
        self._state.put("lockouts", key, json.dumps(asdict(lockout)), seconds, field=mode)

    def _in_force(self, entry: LockoutEntry, key: str) -> Lockout | None:
        for lockout in sorted(self._stored(key), key=lambda one: not one.enforced):
            running = lockout.until > time.time() and lockout.since > self._lifted(key)
            if running and lockout.entry == entry.signature:
                return lockout if entry.mode == "enforce" else replace(lockout, enforced=False)
        return None

    def _stored(self, key: str) -> list[Lockout]:
        fields = self._state.fields("lockouts", key)
        return [Lockout.parse(stored.value) for stored in fields if stored.field in _MODES]

    def _records(self) -> Iterator[tuple[LockoutEntry, Lockout, Entry]]:
        """Every stored lockout whose entry is still in the policy."""
        entries = {entry.signature: entry for entry in self._entries}
        for stored in self._state.entries("lockouts") if entries else ():
            if stored.field in _MODES and (lockout := Lockout.parse(stored.value)).entry in entries:
                yield entries[lockout.entry], lockout, stored

    def _field(self, key: str, name: str) -> Entry | None:
        return next((s for s in self._state.fields("lockouts", key) if s.field == name), None)

    def _lifted(self, key: str) -> float:
        """When the key's lockout was last lifted, or 0."""
        return float(stored.value) if (stored := self._field(key, "lifted")) else 0


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]
