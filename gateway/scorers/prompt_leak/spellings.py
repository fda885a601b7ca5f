"""The ways in which a guarded value may be written, plain or disguised."""

import re
from base64 import b64encode
from collections.abc import Iterator
from typing import NamedTuple

from gateway.scorers.prompt_leak.disguises import HEX_PREFIXES, base64_core, hexed, rot13
from gateway.scorers.prompt_leak.letters import letters_of, unleet

HEAD = 3
"""A spelling is looked for by this many of its first letters."""

_MIN_ENCODED = 6
_MIN_WITHOUT_I = 5
_MIN_WITH_FILLER = 8
_MAX_PARTS = 8
_SEPARATORS = re.compile(r"[\s_-]+")


class Part(NamedTuple):
    exact: str
    letters: str
    """`exact`, with leetspeak undone."""


class Spelling(NamedTuple):
    parts: tuple[Part, ...]
    whole_word: bool
    """It could turn up by chance inside a longer word or number, so it has to stand alone."""
    fillers: int = 0
    """How many other words may stand between two parts."""
    broken: bool = False
    """A separator must stand between two parts, in place of a letter."""

    @property
    def length(self) -> int:
        return sum(len(part.exact) for part in self.parts)


def spellings(value: str) -> Iterator[Spelling]:
    words = [word for word in _SEPARATORS.split(value) if letters_of(word)]
    backwards = "".join(words[::-1])
    for written in (value, value[::-1], backwards, backwards[::-1], rot13(value)):
        yield Spelling(_parts(written), not _is_distinctive(letters_of(written)))
    yield from _interrupted(value, words)
    yield from _encoded(value.encode())


def _parts(*texts: str) -> tuple[Part, ...]:
    return tuple(Part(exact, unleet(exact)) for exact in map(letters_of, texts) if exact)


def _is_distinctive(letters: str) -> bool:
    mixed = not letters.isalpha() and not letters.isdigit()
    return len(letters) >= (6 if mixed else 12)


def _interrupted(value: str, words: list[str]) -> Iterator[Spelling]:
    # Two words match by chance more easily than three: "blue as the moon".
    padded = Spelling(_parts(*words), True, fillers=min(len(words) - 1, 2))
    # A short first word is common in prose, and would hold what follows it.
    opens_rarely = len(padded.parts[0].exact) >= HEAD
    if 1 < len(words) <= _MAX_PARTS and padded.length >= _MIN_WITH_FILLER and opens_rarely:
        yield padded
    # Leetspeak's "!" folds away like any punctuation.
    dotted = Spelling(_parts(*re.split("[iI]", value)), True, broken=True)
    if len(dotted.parts) > 1 and dotted.length >= _MIN_WITHOUT_I:
        yield dotted


def _encoded(data: bytes) -> Iterator[Spelling]:
    for prefix in HEX_PREFIXES:
        yield Spelling(_parts(hexed(data, prefix)), False)
    yield Spelling(_parts(b64encode(data).decode()), True)
    for shift in range(3):
        # Inside longer base64, a short value is told from chance by the space before it.
        for core in (base64_core(data, shift), base64_core(b" " + data, (shift - 1) % 3)):
            if len(letters_of(core)) >= _MIN_ENCODED:
                yield Spelling(_parts(core), False)
                break
