"""Reads through disguises: invisible characters, full-width forms and other scripts' digits.

Each character is folded on its own, so the result cannot depend on where the text is cut.
"""

import re
from bisect import bisect_right
from collections.abc import Sequence

from gateway.scorers.base import Finding, Scanner
from gateway.scorers.patterns.native import ANYWHERE, matcher

_INVISIBLE_RANGES = (
    "\u00ad\u034f\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2069\u20e3\ufe00-\ufe0f\ufeff"
    "\U000e0000-\U000e01ef"
)
INVISIBLE = re.compile(f"[{_INVISIBLE_RANGES}]+")
# Arabic, Persian, Devanagari, Bengali and Thai, then five mathematical typefaces.
_ZEROS = (0x660, 0x6F0, 0x966, 0x9E6, 0xE50, *range(0x1D7CE, 0x1D800, 10))
# These end a clause in Chinese and Japanese, and folded they could pass for part of a password.
_PROSE = "，；！？"
_PLAIN = {
    **{code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F) if chr(code) not in _PROSE},
    **{zero + digit: ord("0") + digit for zero in _ZEROS for digit in range(10)},
    0x2212: ord("-"),
    0x3000: ord(" "),
    0xFE6B: ord("@"),
}
# As ranges, because `re` tries the members of a class past U+FFFF one at a time.
_DIGITS = "".join(f"{chr(zero)}-{chr(zero + 9)}" for zero in _ZEROS)
_LOOK_ALIKE = re.compile(rf"[\uff02-\uff0b\uff0d-\uff5e\u2212\u3000\ufe6b{_DIGITS}]+")
# One pass of RE2 rules out most text, several times faster than the two classes above.
_first_disguise = matcher(
    "[" + "".join(rf"\x{{{code:x}}}" for code in _PLAIN) + _INVISIBLE_RANGES + "]"
)
_TRIM_AT = 256


def fold(text: str) -> str:
    """The text without invisible characters, and with each look-alike in its plain form."""
    if text.isascii():
        return text
    return _LOOK_ALIKE.sub(lambda run: run[0].translate(_PLAIN), INVISIBLE.sub("", text))


class FoldingScanner:
    """Gives another scanner the folded text, and reports its findings at the written offsets."""

    __slots__ = ("_dropped", "_gaps", "_inner", "_length", "settled")

    def __init__(self, inner: Scanner) -> None:
        self._inner = inner
        self._length = 0  # of the folded text
        self._gaps: list[int] = []  # the folded offsets that invisible characters stood before
        self._dropped = [0]  # how many had been dropped before each gap, and after the last
        self.settled = 0

    def feed(self, text: str, final: bool) -> Sequence[Finding]:
        if not text.isascii():
            data = text.encode()
            if _first_disguise(ANYWHERE, data, 0, len(data))[0][0] >= 0:
                text = self._fold(text)
        self._length += len(text)
        findings = self._inner.feed(text, final)
        if not self._dropped[-1]:
            self.settled = self._inner.settled
            return findings
        written = [
            Finding(self._written(start), self._written(end - 1) + 1, category, value)
            for start, end, category, value in findings
        ]
        self.settled = self._written(self._inner.settled)
        passed = bisect_right(self._gaps, self._inner.settled)
        if passed > _TRIM_AT:
            del self._gaps[:passed], self._dropped[:passed]
        return written

    def _fold(self, text: str) -> str:
        dropped = 0
        for run in INVISIBLE.finditer(text):
            self._gaps.append(self._length + run.start() - dropped)
            self._dropped.append(self._dropped[-1] + len(run[0]))
            dropped += len(run[0])
        return fold(text)

    def _written(self, offset: int) -> int:
        """Where the folded text's character at `offset` was written."""
        return offset + self._dropped[bisect_right(self._gaps, offset)]
