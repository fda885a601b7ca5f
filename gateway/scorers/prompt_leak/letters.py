"""Text as a bare stream of letters, in which case, accents, punctuation and spacing are gone.

Each character folds on its own, so the stream is the same however the text is cut.
"""

import re
import unicodedata
from itertools import compress, count

_MAX_REMEMBERED_CHARS = 1 << 16
_MAX_LETTERS_PER_CHAR = 4
_SLACK = 256

_IDEOGRAPH = re.compile("[\u3400-\u9fff\U00020000-\U000323af]")
_KANA = re.compile("[\u3040-\u30ff]")
# A stretch too long to be a word comes from a script without spaces, and is cut into word lengths.
_WORD = re.compile(r"[^ ]{1,14}(?![^ ])|[^ ]{6}")

_ASCII_LOWER = bytes(range(256)).lower()
_ASCII_IS_LETTER = bytes(bytes([code]).isalnum() for code in range(256))
_ASCII_OTHER = bytes(code for code in range(256) if not _ASCII_IS_LETTER[code])


def _fold(char: str) -> str:
    parts = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", char).casefold())
    letters = "".join(part for part in parts if part.isalnum() or _is_vowel_sign(part))
    # Repeating the dense scripts makes a given length about as many words in any language.
    if _IDEOGRAPH.fullmatch(letters):
        return letters * 3
    if _KANA.fullmatch(letters):
        return letters * 2
    return letters[:_MAX_LETTERS_PER_CHAR]


def _is_vowel_sign(char: str) -> bool:
    """In the scripts of India and South-East Asia, marks are letters and not accents."""
    return "\u0900" <= char <= "\u109f" and unicodedata.category(char).startswith("M")


class _Folding(dict[int, str]):
    """A table for `str.translate`, filled as characters are met."""

    def __init__(self, separator: str) -> None:
        self._separator = separator

    def __missing__(self, code: int) -> str:
        char = chr(code)
        inside_word = char in "'’" or unicodedata.category(char) in ("Mn", "Cf")
        folded = _fold(char) or ("" if inside_word else self._separator)
        if len(self) < _MAX_REMEMBERED_CHARS:
            self[code] = folded
        return folded


_BARE = _Folding("")
_SPACED = _Folding(" ")


def letters_of(text: str) -> str:
    return text.translate(_BARE)


def words_of(text: str) -> list[str]:
    """The same letters as `letters_of` gives, split into words."""
    return _WORD.findall(text.translate(_SPACED))


class Window:
    """The newest letters of a piece, and where each one stands in the piece's text.

    After a push it holds that push's letters and at least `reach` earlier ones, if there were any.
    """

    __slots__ = ("_reach", "dropped", "fresh", "letters", "offsets", "read")

    def __init__(self, reach: int) -> None:
        self._reach = reach
        self.letters = ""
        self.offsets: list[int] = []
        self.fresh = 0
        """The index in `letters` at which the last push began."""
        self.dropped = 0
        """How many letters came before `letters`."""
        self.read = 0
        """How many characters have been pushed."""

    def push(self, text: str) -> None:
        spare = len(self.letters) - self._reach
        if spare > _SLACK:
            self.letters = self.letters[spare:]
            del self.offsets[:spare]
            self.dropped += spare
        self.fresh = len(self.letters)
        if text.isascii():
            raw = text.encode()
            self.letters += raw.translate(_ASCII_LOWER, _ASCII_OTHER).decode()
            self.offsets += compress(count(self.read), raw.translate(_ASCII_IS_LETTER))
        else:
            self.letters += text.translate(_BARE)
            self.offsets += [at for at, c in enumerate(text, self.read) for _ in _BARE[ord(c)]]
        self.read += len(text)

    def starts_word(self, index: int) -> bool:
        if index == 0 or self.offsets[index] - self.offsets[index - 1] > 1:
            return True
        pair = self.letters[index - 1 : index + 1]
        # Scripts without case often have no spaces either, so any character may start a word.
        return not (pair.isdigit() or (pair[0].islower() and pair[1].islower()))
