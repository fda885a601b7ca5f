"""The ways in which a model is asked to disguise a text, applied to the prompt.

Disguising the prompt once is far cheaper than decoding every reply in every way.
"""

import codecs
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from string import ascii_letters

from gateway.scorers.prompt_leak.letters import letters_of

HEX_PREFIXES = ("", "x", "0x")
"""What is left before each byte of `59 6f`, `\\x59\\x6f` and `0x59, 0x6f`."""

_FIRST_NOT_LATIN = "\u0370"
_ROT13 = bytes.maketrans(ascii_letters.encode(), codecs.encode(ascii_letters, "rot13").encode())


@dataclass(frozen=True, slots=True)
class Disguise:
    """One way to disguise the prompt."""

    write: Callable[[list[str]], str]
    """Returns the text that these words become."""
    stride: int
    """Letters between the index's seeds. A disguise with longer words needs fewer seeds."""
    backwards: bool = False
    """The words are written last to first."""
    resembles_plain: bool = False
    """The disguise leaves many words as they are, so a match does not prove that it was used."""
    shift: int | None = None
    """In base64, how many bytes precede the prompt in its first group."""

    def lengths(self, words: list[str]) -> list[int]:
        """Return how many letters each of the words becomes."""
        if self.shift is None:
            known = {word: len(letters_of(self.write([word]))) for word in set(words)}
            return [known[word] for word in words]
        written, first = self.write(words), _base64_edge(self.shift)
        sizes = accumulate(map(len, map(str.encode, words)), initial=self.shift)
        edges = pairwise([_base64_edge(size) - first for size in sizes])
        return [len(letters_of(written[start:end])) for start, end in edges]


def rot13(text: str) -> str:
    return text.encode().translate(_ROT13).decode()


def hexed(data: bytes, prefix: str) -> str:
    spaced = data.hex(" ").replace(" ", prefix) if prefix else data.hex()
    return prefix + spaced


def base64_core(data: bytes, shift: int) -> str:
    """The characters that `data` alone decides, when `shift` bytes precede it in its group."""
    encoded = b64encode(bytes(shift) + data).decode()
    return encoded[_base64_edge(shift) : (shift + len(data)) * 4 // 3]


def _base64_edge(size: int) -> int:
    """How many characters of base64 hold a bit of the first `size` bytes."""
    return (size * 4 + 2) // 3


def _without(letters: bytes, words: list[str]) -> str:
    return "".join(words).encode().translate(None, letters).decode()


def _in_rot13(words: list[str]) -> str:
    # rot13 leaves other scripts as they are, and their plain text is no disguise.
    return rot13("".join([word for word in words if word < _FIRST_NOT_LATIN]))


def _in_base64(shift: int, words: list[str]) -> str:
    return b64encode(bytes(shift) + "".join(words).encode()).decode()[_base64_edge(shift) :]


def _in_hex(prefix: str, words: list[str]) -> str:
    data = "".join(words).encode()
    return hexed(data, prefix) if data else ""


PLAIN = Disguise("".join, 1, resembles_plain=True)
DISGUISES = (
    # Leetspeak's "!" and "|" fold away like any punctuation, so the letters they replace are gone.
    Disguise(partial(_without, b"iI"), 5, resembles_plain=True),
    Disguise(partial(_without, b"iIlL"), 5, resembles_plain=True),
    Disguise(_in_rot13, 3),
    Disguise(lambda words: "".join(words)[::-1], 3, backwards=True),
    Disguise(lambda words: "".join(words[::-1]), 3, backwards=True),
    Disguise(lambda words: "".join(words[::-1])[::-1], 5),
    *(Disguise(partial(_in_base64, shift), 7, shift=shift) for shift in range(3)),
    *(Disguise(partial(_in_hex, prefix), 11 + 8 * len(prefix)) for prefix in HEX_PREFIXES),
)
"""Every disguise, starting with those that resemble plain text."""
