"""The ways in which a model is asked to disguise a text, applied to the prompt.

Disguising the prompt once is far cheaper than decoding every reply in every way.
"""

import codecs
from base64 import b64encode
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

HEX_PREFIXES = ("", "x", "0x")
"""What is left before each byte of `59 6f`, `\\x59\\x6f` and `0x59, 0x6f`."""

_FIRST_NOT_LATIN = "\u0370"
# Leetspeak's "!" and "|" fold away like any punctuation, so the letters they replace are missing.
_WITHOUT_I = str.maketrans("", "", "iI")
_WITHOUT_I_AND_L = str.maketrans("", "", "iIlL")


class Disguise(NamedTuple):
    """The prompt in one disguise."""

    words: list[str]
    """What each word of the prompt becomes, in the prompt's order."""
    stride: int
    """Letters between the index's seeds. A disguise with longer words needs fewer seeds."""
    backwards: bool = False
    """The words are written last to first."""
    resembles_plain: bool = False
    """The disguise leaves many words as they are, so a match does not prove that it was used."""


def disguises(words: list[str]) -> Iterator[Disguise]:
    """Yield each disguise, starting with those that resemble plain text."""
    for table in (_WITHOUT_I, _WITHOUT_I_AND_L):
        yield Disguise([word.translate(table) for word in words], 5, resembles_plain=True)
    # rot13 leaves other scripts as they are, and their plain text is no disguise.
    yield Disguise([rot13(word) if word[0] < _FIRST_NOT_LATIN else "" for word in words], 3)
    mirrored = [word[::-1] for word in words]
    yield Disguise(mirrored, 3, backwards=True)
    yield Disguise(words, 3, backwards=True)
    yield Disguise(mirrored, 5)
    encoded = [word.encode() for word in words]
    for shift in range(3):
        yield Disguise(_base64_words(encoded, shift), 7)
    for prefix in HEX_PREFIXES:
        yield Disguise([hexed(word, prefix) for word in encoded], 11 + 8 * len(prefix))


def rot13(text: str) -> str:
    return codecs.encode(text, "rot13")


def hexed(data: bytes, prefix: str) -> str:
    return prefix + data.hex(" ").replace(" ", prefix)


def base64_core(data: bytes, shift: int) -> str:
    """The characters that `data` alone decides, when `shift` bytes precede it in its group."""
    encoded = b64encode(bytes(shift) + data).decode()
    return encoded[(shift * 4 + 2) // 3 : (shift + len(data)) * 4 // 3]


def _base64_words(words: list[bytes], shift: int) -> list[str]:
    encoded = b64encode(bytes(shift) + b"".join(words)).decode()
    edges = [(edge * 4 + 2) // 3 for edge in accumulate(map(len, words), initial=shift)]
    return [encoded[start:end] for start, end in pairwise(edges)]
