"""A prompt cut into the words that the `text` category counts."""

import re
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import batched, chain, compress, count, islice
from typing import Self

from gateway.core.work import Stop, Work
from gateway.scorers.prompt_leak.tables import bytes_in

MAX_DISGUISED_WORDS = 1 << 14

_DENSE = "\u3040-\u30ff\u3400-\u9fff\U00020000-\U000323af"
# A link is one word. A stretch too long to be a word comes from a script without spaces, and is
# cut into word lengths. Punctuation and spacing go with the word before them.
_WORD = re.compile(
    rf"(https?://[!-~]+|[{_DENSE}]{{1,2}}|[^\s{_DENSE}]{{1,20}}(?![^\s{_DENSE}])"
    rf"|[^\s{_DENSE}]{{6}})[\W_]*"
)
_WORDS_AT_ONCE = 4096
_IS_INSTRUCTION = bytes([1] + [0] * 255)
_OPENING = re.compile(r"[\W_]*")


class WordKind(IntEnum):
    """What part of the prompt a word belongs to."""

    INSTRUCTION = 0
    MATERIAL = 1
    """A document, an FAQ or a catalogue."""
    SCRIPTED = 2
    """A line that the model is told to say."""
    QUOTABLE = 3
    """A match of the scorer's `quotable` option."""


@dataclass(frozen=True, slots=True, eq=False)
class Words:
    """The words of a prompt, each with its offset and its kind."""

    bounds: "array[int]"
    """The offset at which each word starts, and then the one at which the last ends."""
    kinds: bytes
    worth_disguising: Sequence[int]
    """The numbers of the words that are also looked for in disguise. Instructions are preferred."""

    @classmethod
    def read(cls, text: str, parts: Mapping[WordKind, Iterable[tuple[int, int]]]) -> Work[Self]:
        """`parts` has the spans of every kind but instructions."""
        mask = bytearray(len(text))
        for kind in sorted(parts):
            for start, end in parts[kind]:
                mask[start:end] = bytes([kind]) * (end - start)
        opening = _OPENING.match(text)
        bounds, kinds = array("H" if len(text) <= 0xFFFF else "I"), bytearray()
        for found in batched(_WORD.finditer(text, opening.end() if opening else 0), _WORDS_AT_ONCE):
            bounds.extend([word.start() for word in found])
            # Both ends, since a tag or a quotation mark may join a word to the text before it.
            kinds.extend([max(mask[word.start()], mask[word.end(1) - 1]) for word in found])
            yield Stop.PAUSE
        bounds.append(len(text))
        chosen: Sequence[int] = range(len(kinds))
        if len(kinds) > MAX_DISGUISED_WORDS:
            instructions = compress(count(), kinds.translate(_IS_INSTRUCTION))
            preferred = chain(instructions, compress(count(), kinds))
            chosen = array("I", sorted(islice(preferred, MAX_DISGUISED_WORDS)))
        return cls(bounds, bytes(kinds), chosen)

    def written(self, text: str, numbers: Iterable[int]) -> list[str]:
        """Return these words of the prompt, each with the punctuation and spacing after it."""
        bounds = self.bounds
        return [text[bounds[number] : bounds[number + 1]] for number in numbers]

    def at(self, offset: int) -> int:
        """Return the number of the word that holds an offset."""
        return max(bisect_right(self.bounds, offset, hi=len(self.kinds)) - 1, 0)

    @property
    def size(self) -> int:
        """The memory used, in bytes."""
        chosen = 0 if isinstance(self.worth_disguising, range) else 4 * MAX_DISGUISED_WORDS
        return bytes_in(self.bounds) + len(self.kinds) + chosen
