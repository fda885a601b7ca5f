"""Text as a bare stream of letters, in which case, accents, punctuation and spacing are gone.

Each character folds on its own, so the stream is the same however the text is cut.
"""

import re
import unicodedata
from collections.abc import Callable
from itertools import compress, count

_MAX_REMEMBERED_CHARS = 1 << 16
MAX_LETTERS_PER_CHAR = 4
_SLACK = 256
_LONG = 64
# Making an integer for every letter costs as much as the rest of a push.
_SMALL = 8192
_SMALL_NUMBERS = list(range(_SMALL))

_IDEOGRAPH = re.compile("[\u3400-\u9fff\U00020000-\U000323af]")
_KANA = re.compile("[\u3040-\u30ff]")
_LONG_ASCII = re.compile(r"([\0-\x7f]{16,})")

_NOT_ASCII = re.compile(r"[^\0-\x7f]+")

_LEET_SIGNS = "@$"
# "1" stands for both "i" and "l", so those two have to become one.
_LEET = bytes.maketrans(b"0123456789@$l", b"oizeasgtbgasi")
# Cyrillic and Greek letters that pass for Latin ones.
_LOOKALIKES = str.maketrans(
    "\u0430\u0435\u043e\u0440\u0441\u0443\u0445\u0456\u0455\u03bf\u03b1", "aeopcyxisoa"
)

_ASCII_LOWER = bytes(range(256)).lower()
_ASCII_IS_LETTER = bytes(bytes([code]).isalnum() or chr(code) in _LEET_SIGNS for code in range(256))
_ASCII_OTHER = bytes(code for code in range(128) if not _ASCII_IS_LETTER[code])
_ASCII_SPACED = bytes(code if bytes([code]).isalnum() else 32 for code in _ASCII_LOWER)


def _fold(char: str) -> str:
    parts = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", char).casefold())
    letters = "".join(filter(_is_letter, parts)).translate(_LOOKALIKES)
    # Repeating the dense scripts makes a given length about as many words in any language.
    if _IDEOGRAPH.fullmatch(letters):
        return letters * 3
    if _KANA.fullmatch(letters):
        return letters * 2
    return letters[:MAX_LETTERS_PER_CHAR]


def _is_letter(char: str) -> bool:
    # In the scripts of India and South-East Asia, marks are letters and not accents.
    is_vowel_sign = "\u0900" <= char <= "\u109f" and unicodedata.category(char).startswith("M")
    return char.isalnum() or char in _LEET_SIGNS or is_vowel_sign


def _fold_in_place(char: str) -> str:
    # A Hangul syllable folds to several letters, and the first alone would say too little.
    return char if "\uac00" <= char <= "\ud7a3" else _fold(char).strip(_LEET_SIGNS)[:1] or " "


class _FoldingTable(dict[int, str]):
    """A table for `str.translate`, filled as characters are met."""

    def __init__(self, fold: Callable[[str], str]) -> None:
        self._fold = fold

    def __missing__(self, code: int) -> str:
        folded = self._fold(chr(code))
        if len(self) < _MAX_REMEMBERED_CHARS:
            self[code] = folded
        return folded


_BARE = _FoldingTable(_fold)
_SPACED = _FoldingTable(_fold_in_place)


def letters_of(text: str) -> str:
    if text.isascii():
        return text.encode().translate(_ASCII_LOWER, _ASCII_OTHER).decode()
    if len(text) < _LONG:
        return text.translate(_BARE)
    # Bytes translate far faster, and most text that is not all ASCII is mostly ASCII.
    partly = text.encode().translate(_ASCII_LOWER, _ASCII_OTHER).decode()
    return _NOT_ASCII.sub(lambda rest: rest[0].translate(_BARE), partly)


def unleet(letters: str) -> str:
    """The letters at the same length, with each digit and sign as the letter it can stand for."""
    return letters.encode().translate(_LEET).decode()


def spaced(text: str) -> str:
    """The text folded at the same length, with a space for all but letters and digits."""
    if text.isascii():
        return text.encode().translate(_ASCII_SPACED).decode()
    parts = _LONG_ASCII.split(text)
    return "".join([spaced(part) if part.isascii() else part.translate(_SPACED) for part in parts])


class LetterWindow:
    """The newest letters of a piece, and where each one stands in the piece's text.

    After a push it holds that push's letters and at least `reach` earlier ones, if there were any.
    """

    __slots__ = ("_reach", "dropped", "exact", "letters", "offsets", "read")

    def __init__(self, reach: int) -> None:
        self._reach = reach
        self.exact = ""
        self.letters = ""
        """`exact`, with leetspeak undone."""
        self.offsets: list[int] = []
        self.dropped = 0
        """How many letters came before `letters`."""
        self.read = 0
        """How many characters have been pushed."""

    def push(self, text: str) -> None:
        if len(self.letters) > self._reach + _SLACK:
            spare = len(self.letters) - self._reach
            self.letters, self.exact = self.letters[spare:], self.exact[spare:]
            del self.offsets[:spare]
            self.dropped += spare
        # One curly quote should not put a whole English reply on the slow path.
        for part in (text,) if text.isascii() else _LONG_ASCII.split(text):
            start = self.read
            self.read = end = start + len(part)
            if part.isascii():
                raw = part.encode()
                places = _SMALL_NUMBERS[start:end] if end <= _SMALL else count(start)
                self.offsets += compress(places, raw.translate(_ASCII_IS_LETTER))
                fresh = raw.translate(_ASCII_LOWER, _ASCII_OTHER)
            else:
                self.offsets += [
                    at for at, char in enumerate(part, start) for _ in _BARE[ord(char)]
                ]
                fresh = part.translate(_BARE).encode()
            self.exact += fresh.decode()
            self.letters += fresh.translate(_LEET).decode()

    def gap_before(self, index: int) -> int:
        """How many separators precede a letter, or follow the last if `index` is past it."""
        offsets = self.offsets
        return (offsets[index] if index < len(offsets) else self.read) - offsets[index - 1] - 1

    def starts_word(self, index: int) -> bool:
        if index == 0 or self.offsets[index] - self.offsets[index - 1] > 1:
            return True
        pair = self.exact[index - 1 : index + 1]
        # Scripts without case often have no spaces either, so any character may start a word.
        return not (pair.isdigit() or (pair[0].islower() and pair[1].islower()))
