"""What the model sees of an opening. Training and scoring share this code."""

import re
import string
from itertools import pairwise
from typing import NamedTuple

from gateway.scorers.refusal.opening import plain
from gateway.scorers.refusal.rules import own_words

READ_CHARS = 400
"""Later in an answer, "I can't" is a caveat."""
READ_WORDS = 40
LEAD_WORDS = 8
"""The first words say the most, so they count again under names of their own."""

_LEAD_MARKS = ("<",) * LEAD_WORDS
_SPACED = bytes.maketrans(
    (marks := string.punctuation.replace("'", "").encode()), b" " * len(marks)
)
_HAN = re.compile(r"[\u4e00-\u9fff]")
_WORD_OR_HAN = re.compile(r"[\u4e00-\u9fff]|[a-z0-9']+")


type Gram = str | tuple[str, ...]
"""A word, or a pair of them: tuples are cheaper to make than joined strings."""


class Features(NamedTuple):
    grams: set[Gram]
    cues: list[str]

    @property
    def gram_scale(self) -> float:
        """Keeps a long opening from outvoting the cues, and two words from deciding alone."""
        return float(max(len(self.grams), 20) ** -0.5)


def features_of(opening: str) -> Features:
    text, cues = own_words(plain(opening[:READ_CHARS]))
    words = _words(text)
    lead = zip(_LEAD_MARKS, words, strict=False)
    return Features({*words, *pairwise(["^", *words]), *lead}, cues)


def gram_name(gram: Gram) -> str:
    return gram if isinstance(gram, str) else " ".join(gram)


def named_gram(name: str) -> Gram:
    return tuple(name.split(" ")) if " " in name else name


def _words(text: str) -> list[str]:
    if not text.isascii() and _HAN.search(text):
        # Chinese has no spaces, so each character stands for a word.
        return _WORD_OR_HAN.findall(text, 0, 2 * READ_WORDS)[:READ_WORDS]
    return text.encode().translate(_SPACED).decode().split(None, READ_WORDS)[:READ_WORDS]
