"""A request's texts in order, with a way to skip those that earlier requests have ruled out.

Several stages ask a question of every text, such as whether it holds a finding. For most of an
agent's history the answer is no, in every turn. Each batch of a long body remembers those answers.
"""

from bisect import bisect_right
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from gateway.core.conversation import Role
from gateway.engine.long_bodies import Batch
from gateway.wire.content import Text

_QUESTIONS = 16
"""The most questions that one batch remembers answers to. The oldest is forgotten first."""

type Spoken = tuple[Role | None, Text]
"""A text, and its speaker if it is part of a turn."""


class _Stretch(NamedTuple):
    """Consecutive texts that came from one batch."""

    start: int
    end: int
    batch: Batch
    in_turns: bool


class RequestTexts:
    """The texts of one request. A text's place is its index in `all`."""

    def __init__(self) -> None:
        self.all: list[Spoken] = []
        self._stretches: list[_Stretch] = []

    def add(self, texts: Sequence[Spoken], batch: Batch | None = None) -> None:
        """Add texts, with the batch that holds exactly these as its turns or as its settings."""
        start = len(self.all)
        self.all += texts
        if batch and texts:
            self._stretches.append(_Stretch(start, len(self.all), batch, bool(texts[0][0])))

    def to_ask(self, question: Hashable, always_from: int | None = None) -> Iterator[int]:
        """The places that are not ruled out for a question, and all from `always_from` on."""
        done = 0
        for start, end, batch, in_turns in self._stretches:
            if always_from is not None and end > always_from:
                break
            if ruled_out := batch.ruled_out.get((question, in_turns)):
                yield from range(done, start)
                if len(ruled_out) < end - start:
                    yield from (n for n in range(start, end) if n - start not in ruled_out)
                done = end
        yield from range(done, len(self.all))

    def rule_out(self, question: Hashable, place: int) -> None:
        """Have later requests skip a text. The question must name all that the answer rests on."""
        index = bisect_right(self._stretches, place, key=lambda stretch: stretch.start) - 1
        if index >= 0 and place < (stretch := self._stretches[index]).end:
            answers = stretch.batch.ruled_out
            answers.setdefault((question, stretch.in_turns), set()).add(place - stretch.start)
            if len(answers) > _QUESTIONS:
                del answers[next(iter(answers))]

    @property
    def remembers(self) -> bool:
        """Whether `rule_out` can have any effect."""
        return bool(self._stretches)
