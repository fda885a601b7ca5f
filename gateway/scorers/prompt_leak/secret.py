"""The `secret` category: finds a prompt's guarded values in a piece, and says what to hold.

Each place where a spelling could start is tried in turn. While more text could change the outcome
there, nothing after it is tried, so the findings are the same for every cut.
"""

import re
from collections.abc import Iterable
from itertools import groupby
from operator import sub

from gateway.scorers.base import Finding
from gateway.scorers.prompt_leak.letters import Window
from gateway.scorers.prompt_leak.spellings import HEAD, Part, Spelling, spellings

MAX_GAP = 16
"""The most separators between two letters of a secret. It bounds how much text is held."""
MAX_FILLER_LETTERS = 12

_BYTES_PER_SPELLING = 800

# The outcomes of a comparison, besides the index at which the match ends.
_NO = -1
_UNDECIDED = -2


class Secrets:
    """The index of a prompt's guarded values."""

    def __init__(self, values: Iterable[str]) -> None:
        every = {spelling for value in values for spelling in spellings(value) if spelling.parts}
        self.by_initial: dict[str, list[tuple[str, Spelling]]] = {}
        """Each spelling with its first part's letters, longest spelling first."""
        for spelling in sorted(every, key=_precedence):
            first = spelling.parts[0].letters
            self.by_initial.setdefault(first[0], []).append((first, spelling))
        self.heads = re.compile(_any_opening(sorted(set(map(_head, every)))))
        self.reach = max(map(_reach, every), default=0)
        self.size = sum(_BYTES_PER_SPELLING + 4 * spelling.length for spelling in every)
        """Roughly, in bytes."""


def _precedence(spelling: Spelling) -> tuple[int, bool, Spelling]:
    """The longest hides most. Of equals, one that need not wait for its word to end holds least."""
    return -spelling.length, spelling.whole_word, spelling


def _head(spelling: Spelling) -> str:
    return "".join(part.letters for part in spelling.parts)[:HEAD]


def _reach(spelling: Spelling) -> int:
    return spelling.length + len(spelling.parts) * spelling.fillers * MAX_FILLER_LETTERS + 2


def _any_opening(heads: list[str]) -> str:
    """A pattern for any of the sorted `heads`, or for the start of one where the text ends."""
    branches = []
    for initial, group in groupby(heads, key=lambda head: head[0]):
        rests = [head[1:] for head in group]
        branches.append(re.escape(initial) + (f"(?:{_any_opening(rests)}|$)" if all(rests) else ""))
    return "|".join(branches)


class SecretMatcher:
    __slots__ = ("_final", "_next", "_secrets", "_window", "settled")

    def __init__(self, secrets: Secrets, window: Window) -> None:
        self._secrets = secrets
        self._window = window
        self._final = False
        self._next = 0
        """The first letter of the piece that could still start a secret."""
        self.settled = 0

    def advance(self, final: bool) -> list[Finding]:
        window, search = self._window, self._secrets.heads.search
        self._final = final
        findings: list[Finding] = []
        index = self._next - window.dropped
        while head := search(window.letters, index):
            index = head.start()
            end = self._try(index)
            if end == _UNDECIDED:
                self._next, self.settled = window.dropped + index, window.offsets[index]
                return findings
            if end == _NO:
                index += 1
                continue
            span = window.offsets[index], window.offsets[end - 1] + 1
            findings.append(Finding(*span, "secret", 1.0))
            index = end
        self._next, self.settled = window.dropped + len(window.letters), window.read
        return findings

    def _try(self, index: int) -> int:
        letters = self._window.letters
        for first, spelling in self._secrets.by_initial[letters[index]]:
            if first.startswith(letters[index : index + len(first)]):
                end = self._spelling(spelling, index)
                if end != _NO:
                    return end
        return _NO

    def _spelling(self, spelling: Spelling, index: int) -> int:
        window = self._window
        if spelling.whole_word and not window.starts_word(index):
            return _NO
        end = self._part(spelling.parts[0], index)
        for part in spelling.parts[1:]:
            if end < 0:
                break
            end = self._later_part(spelling, part, end)
        if end < 0 or not spelling.whole_word:
            return end
        if end < len(window.letters):
            return end if window.starts_word(end) else _NO
        return end if self._final or window.gap_before(end) else _UNDECIDED

    def _later_part(self, spelling: Spelling, part: Part, index: int) -> int:
        window = self._window
        for skipped in range(spelling.fillers + 1):
            if skipped and (index := self._word_end(index)) < 0:
                return index
            if window.gap_before(index) > MAX_GAP:
                return _NO
            if index == len(window.letters):
                return self._ran_out()
            if spelling.broken and window.gap_before(index) != 1:
                return _NO
            if (end := self._part(part, index)) != _NO:
                return end
        return _NO

    def _word_end(self, start: int) -> int:
        window = self._window
        if not window.starts_word(start):
            return _NO
        for index in range(start + 1, start + MAX_FILLER_LETTERS + 1):
            if index == len(window.letters):
                return self._ran_out()
            if window.gap_before(index) > 0:
                return index
        return _NO

    def _part(self, part: Part, start: int) -> int:
        window = self._window
        end = start + len(part.exact)
        if not part.letters.startswith(window.letters[start:end]):
            return _NO
        written = window.exact[start:end]
        if not part.exact.startswith(written) and not all(map(_stands_for, written, part.exact)):
            return _NO
        offsets = window.offsets[start:end]
        spread = offsets[-1] - offsets[0]
        if spread > MAX_GAP and max(map(sub, offsets[1:], offsets)) > MAX_GAP + 1:
            return _NO
        return end if end <= len(window.letters) else self._ran_out()

    def _ran_out(self) -> int:
        """The outcome of a match that needs more letters than there are."""
        window = self._window
        over = self._final or window.gap_before(len(window.letters)) > MAX_GAP
        return _NO if over else _UNDECIDED


def _stands_for(written: str, wanted: str) -> bool:
    """Leetspeak goes one way: "7357" spells the word "test", but "test" is not the PIN 7357."""
    return written == wanted or (wanted.isalpha() and not written.isalpha())
