"""A prompt cut into the words that the `text` category counts."""

import re
from collections.abc import Iterable, Mapping
from enum import IntEnum
from itertools import chain, compress, count, islice

MAX_DISGUISED_WORDS = 1 << 14

_DENSE = "\u3040-\u30ff\u3400-\u9fff\U00020000-\U000323af"
# A link is one word. A stretch too long to be a word comes from a script without spaces, and is
# cut into word lengths. Punctuation and spacing go with the word before them.
_WORD = re.compile(
    rf"(https?://[!-~]+|[{_DENSE}]{{1,2}}|[^\s{_DENSE}]{{1,20}}(?![^\s{_DENSE}])"
    rf"|[^\s{_DENSE}]{{6}})[\W_]*"
)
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


class Words:
    """The words of a prompt, each with its offset and its kind."""

    def __init__(self, text: str, parts: Mapping[WordKind, Iterable[tuple[int, int]]]) -> None:
        """`parts` has the spans of every kind but instructions."""
        opening = _OPENING.match(text)
        found = list(_WORD.finditer(text, opening.end() if opening else 0))
        mask = bytearray(len(text))
        for kind in sorted(parts):
            for start, end in parts[kind]:
                mask[start:end] = bytes([kind]) * (end - start)
        self.written = [word[0] for word in found]
        self.starts = [word.start() for word in found]
        # Both ends, since a tag or a quotation mark may join a word to the text before it.
        self.kinds = bytes([max(mask[word.start()], mask[word.end(1) - 1]) for word in found])

    def worth_disguising(self) -> list[int]:
        """The numbers of the words that are also looked for in disguise, instructions first."""
        instructions = (number for number, kind in enumerate(self.kinds) if not kind)
        others = compress(count(), self.kinds)
        return sorted(islice(chain(instructions, others), MAX_DISGUISED_WORDS))
