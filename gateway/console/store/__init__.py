"""The event store: the protocol that the rest of the console uses, and the values it passes.

A backend is a subpackage, `sqlite` or `postgres`, and `opening` chooses one. No connection and no
SQL leaves this package. Backends share `join`, which merges a late report into its event,
`rollups`, which counts events over time, `packing`, which compresses them, and `sql`, which holds
the statements that both can run.
"""

import re
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, Self

from gateway.console.filters import BadRequest, Filter
from gateway.core.event import Event, Report
from gateway.core.status import PolicyRecord
from gateway.policy.policy import Policy

if TYPE_CHECKING:
    from gateway.console.store.shared import Coordinator

WALK_PAGE = 200
"""Events read at once on a walk through all of them. Each can have 400,000 characters of text."""


class EventChange(NamedTuple):
    """A new event, or one that a report has just joined. A repeated message changes nothing."""

    event: Event
    before: Event | None = None
    """The event as it was before `report` joined it."""
    report: Report | None = None

    def new_rules(self, policy: Policy) -> list[tuple[str, bool]]:
        """Each rule that has just fired, and whether it did so after the reply had left."""
        event, before, _ = self
        if before:
            return [(rule, True) for rule in event.rules if rule not in before.rules]
        # A report that overtook its event has joined it already.
        late = {check.rule for check in event.checks if check.queued}
        if late:
            late -= {rule.name for rule in policy.rules if rule.wait}
        return [(rule, rule in late) for rule in event.rules]


class Cursor(NamedTuple):
    """A position in the list of events. `seq` orders the events that have the same time."""

    time: str
    seq: int

    def __str__(self) -> str:
        return f"{self.time}_{self.seq}"

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (found := re.fullmatch(r"([0-9]{4}-[0-9TZ:.+-]{5,40})_([0-9]{1,18})", text)):
            raise BadRequest("cursor must be the 'next' of an earlier page")
        return cls(found[1], int(found[2]))


class EventRow(NamedTuple):
    """An event's JSON, as `bodies.parse` reads it. `text` is None unless asked for."""

    id: str
    body: str
    text: str | None


class Label(NamedTuple):
    """A person's verdict on what a rule made of an event, or a scorer if `rule` is empty."""

    rule: str
    scorer: str
    label: str
    time: str
    flagged: bool
    """Whether the rule or scorer had flagged the event, which is what the label judges."""


class TimeWindow(NamedTuple):
    """A stretch of time, in Unix seconds, that is divided into equal steps."""

    since: int
    until: int
    step: int


class Ranking(NamedTuple):
    """The users and the conversations with the most leaks, most first."""

    users: list[dict[str, Any]]
    """Each has `app`, `id`, `leaks`, `escaped`, and the time of its `last` leak."""
    conversations: list[dict[str, Any]]
    """As `users`, and whether each is `inferred`."""
    complete: bool
    """False if older leaks were left uncounted."""


class Match(NamedTuple):
    """Something that a search found."""

    kind: Literal["event", "digest", "user", "conversation", "trace_id"]
    id: str
    app: str | None
    """None for a digest, which is the same in every app."""
    exchanges: int
    last: str
    """The time of the newest of those exchanges."""


type Page = tuple[list[EventRow], Cursor | None]
"""Events, and the cursor of the next page if there is one."""


class EventStore(Protocol):
    """Keeps events, their labels and their policies. Coroutines raise `StoreError` on failure."""

    @property
    def coordinator(self) -> "Coordinator | None":
        """How the consoles on this store work together, or None if it serves only one."""

    async def add(self, items: Sequence[Event | Report | PolicyRecord]) -> list[EventChange]:
        """Store all or none. Items may come in any order, and more than once.

        An event that a report changed is returned without its text.
        """

    async def get(self, event_id: str) -> EventRow | None: ...

    async def page(
        self, wanted: Filter, after: Cursor | None, limit: int, text: bool = False
    ) -> Page:
        """Matching events, newest first. A page costs the same however deep it is."""

    async def starting_with(self, prefixes: Collection[str], limit: int) -> list[Match]:
        """Up to `limit` events and `limit` digests whose ids start with one of the prefixes."""

    async def named(self, ids: Mapping[str, Collection[str]], limit: int) -> list[Match]:
        """Up to `limit` of each field of `Filter.ids` that have one of its forms, one per app."""

    async def labels(self, event_id: str) -> list[Label]: ...

    async def set_label(self, event_id: str, label: Label) -> bool:
        """Replace the label on the same rule or scorer. An empty `label.label` only removes it.

        Returns False if there is no such event.
        """

    async def label_counts(self) -> list[tuple[str, str, int]]:
        """Rows of a rule, a label, and how often the rule has been given that label."""

    async def digest_counts(self, digests: Collection[str]) -> dict[str, int]:
        """How many events hold each digest."""

    async def top_digests(self, since: int, limit: int) -> list[dict[str, Any]]:
        """The commonest recent digests: `digest`, `count`, `scorer`, `category`, `last`."""

    async def repeated_digests(
        self, window: TimeWindow, only: Mapping[str, str], limit: int
    ) -> list[dict[str, Any]]:
        """As `top_digests`, but of those seen more than once in the window and in `only`."""

    async def group_names(self, by: Literal["app", "model"]) -> list[str]:
        """Every name under which stored events are counted, in order."""

    async def top_ids(
        self, window: TimeWindow, only: Mapping[str, str], limit: int, most_leaks: int
    ) -> Ranking:
        """Rank by the newest `most_leaks` leaks that have an id. `only` is as below."""

    async def traffic_counts(
        self, window: TimeWindow, by: Literal["app", "model"], only: Mapping[str, str]
    ) -> list[tuple[str, int, *tuple[int, ...]]]:
        """Rows of a name, a step's index, its total, and a count for each of `rollups.TRAFFIC`.

        `only` can name an app and a model to count alone.
        """

    async def latency_counts(self, window: TimeWindow) -> list[tuple[int, int]]:
        """Rows of a latency bin and its count, lowest bin first."""

    async def check_counts(self, window: TimeWindow) -> list[tuple[str, int, int, int]]:
        """Rows of a rule, a score bin, the bits of `rollups.CHECKS`, and their count."""

    async def first_counted(self) -> int | None:
        """The start of the earliest bucket that counts any event."""

    async def policies(self, only_hash: str | None = None) -> list[dict[str, Any]]:
        """Each `PolicyRecord` as JSON, with the time that it was `loaded`. Newest first."""

    async def extent(self) -> tuple[str | None, int]:
        """The time of the oldest event, and the bytes in use."""

    async def delete_oldest(self, before: str, max_bytes: int | None) -> bool:
        """Delete a batch of events that are too old, or over the size. False if none was."""

    async def tidy(self, before: float, policies: Collection[str], compact: bool) -> None:
        """Delete the reports and policies from `before` that have no event, except `policies`.

        `compact` also wipes what was deleted from the backend's own logs, where it can.
        """

    def close(self) -> None: ...


async def walk(store: EventStore, wanted: Filter, text: bool) -> AsyncIterator[list[EventRow]]:
    """Every matching event, newest first, a page at a time."""
    after = None
    while True:
        rows, after = await store.page(wanted, after, WALK_PAGE, text)
        yield rows
        if after is None:
            return
