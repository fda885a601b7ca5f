"""Reads through escapes: URLs', HTML's, JSON's, Markdown's and terminals', and wrapped lines.

An escape stands for one character or none. Text that may be the start of an escape waits for the
next feed, so the result cannot depend on where the text is cut.
"""

import html
import re
from bisect import bisect_right
from collections.abc import Sequence
from urllib.parse import unquote

from gateway.scorers.base import Finding
from gateway.scorers.patterns.folding import fold
from gateway.scorers.patterns.native import ANYWHERE, matcher
from gateway.scorers.patterns.scanner import Cover, PatternScanner, widest_first

_HEX = "[0-9A-Fa-f]"
_NEXT_BYTE = f"%[89ABab]{_HEX}"
_ALNUM_CODE = "(?:3[0-9]|[46][1-9A-Fa-f]|[57][0-9Aa])"
_WRITTEN_ESC = r"(?:u001[bB]|x1[bB]|033|e)"
_COLOUR = r"\[[0-9;:]{0,40}"
_MARKDOWN_SIGN = r"[_*.@+#!~|/()\[\]-]"
# Every branch starts with a plain character, which lets `re` skip the text between them quickly.
_WHOLE = (
    # Letters and digits need no escape, so a lone one is something else, such as `LIKE '%4111`.
    rf"%(?:25)?(?!{_ALNUM_CODE})(?:[2-7]{_HEX}|0[9ADad])",
    rf"%{_ALNUM_CODE}(?:(?=%{_HEX})|(?<=%{_HEX}{_HEX}%..))",
    rf"%[CDcd]{_HEX}{_NEXT_BYTE}|%[Ee]{_HEX}{_NEXT_BYTE}{_NEXT_BYTE}",
    r"\+(?<=%29\+)",
    rf"&(?:amp;)?(?:#[0-9]{{1,7}}|#[xX]{_HEX}{{1,6}}|[A-Za-z]{{2,16}});",
    rf"\x1b{_COLOUR}[mK]|\x1b\(B|\\\\?{_WRITTEN_ESC}{_COLOUR}[mK]|\^\[{_COLOUR}[mK]",
    rf"\\\\?{_MARKDOWN_SIGN}|\\u(?![Dd][89A-Fa-f]){_HEX}{{4}}",
    # Emphasis or a code span that starts or ends at one of a value's separators.
    r"\*\*(?:(?<=\w[_@-]..)(?=\w)|(?<=\w..)(?=[_@-]\w)|(?<=\d\d..)(?= \d\d)|(?<=\d ..)(?=\d\d))",
    r"`(?:(?<=\w[_@-].)(?=\w)|(?<=\w.)(?=[_@-]\w))",
    # A line that was broken after a number's dash or an address's `@`.
    r"\n(?<=\d-\n)[ \t]{0,8}(?=\d)|\r(?<=\d-\r)\n[ \t]{0,8}(?=\d)|\n(?<=\w@\n)(?=[a-z])",
)
_BEGUN = (
    rf"%(?:25)?{_HEX}?|%{_ALNUM_CODE}%?|%[C-Ec-e]{_HEX}(?:%{_HEX}{{0,2}}){{0,2}}",
    r"&(?:amp;)?#?[0-9A-Za-z]{0,16}",
    rf"\x1b(?:{_COLOUR}|\()?|\\\\?{_WRITTEN_ESC}(?:{_COLOUR})?|\^(?:\[(?:{_COLOUR})?)?",
    rf"\\\\?(?:u{_HEX}{{0,3}}|x1?|03?)?",
    r"\*(?:(?<=[\w@-].)|(?<=\d .))(?:\*(?:[_@-]|\d|(?<=\d..) \d?)?)?|`(?<=[\w@-].)[_@-]?",
    r"\n(?<=\d-\n)[ \t]{0,8}|\r(?<=\d-\r)(?:\n[ \t]{0,8})?|\n(?<=\w@\n)",
)
_ESCAPE = re.compile("|".join(_WHOLE), re.ASCII)
_UNFINISHED = re.compile(rf"(?:{'|'.join(_BEGUN)})\Z", re.ASCII)
_OPENER = re.compile(r"[%+&\x1b\\^*`\r\n]")
# This must match in every text that `_ESCAPE` does. RE2 rules a long text out faster than `re`.
_first_hint = matcher(
    rf"%{_HEX}{_HEX}|&[#A-Za-z]\w*;|[\x1b\\]|\^\[|\d ?\*\* ?\d|\d-\r?\n|\w@\n"
    r"|\w[_@-](?:\*\*|`)\w|\w(?:\*\*|`)[_@-]\w"
)
_LONG_TEXT = 128
_LONGEST_UNFINISHED = 64
_LOOKS_BACK = 3
_TRIM_AT = 256


def _meaning(escape: str) -> str:
    """The character that an escape stands for, or none. An unknown one stands for itself."""
    match escape[0]:
        case "%":
            meant = unquote(unquote(escape))
        case "&":
            meant = html.unescape(html.unescape(escape))
        case "+":
            meant = " "
        case "\\" if escape[-1] not in "mK":
            meant = chr(int(escape[2:], 16)) if escape[1] == "u" else escape[-1]
        case _:
            meant = ""
    return fold(meant) if len(meant) <= 1 else escape


def unescape(text: str) -> str:
    return _ESCAPE.sub(lambda escape: _meaning(escape[0]), text)


def may_hold_escape(text: str) -> bool:
    data = text.encode()
    return _first_hint(ANYWHERE, data, 0, len(data))[0][0] >= 0


class UnescapingScanner:
    """Gives a scanner the text without escapes, and reports its findings at the written offsets.

    A password may hold `%20` or `&lt;` as it stands. With `also_written`, a copy of the scanner
    reads the text unchanged from the first escape on, and the findings of both are reported.
    """

    def __init__(self, inner: PatternScanner, also_written: bool) -> None:
        self._inner = inner
        self._also_written = also_written
        self._as_written: PatternScanner | None = None
        self._before = ""  # the last characters that were passed on, as written
        self._unfinished = ""
        self._length = 0  # of the unescaped text
        # For each escape, twice the unescaped offset after it, plus 1 if it stands for nothing.
        self._marks: list[int] = []
        self._shifts = [0]  # how much longer the written text is before each mark, and after all
        self._waiting: list[Finding] = []
        self._cover = Cover()
        self.settled = 0

    def feed(self, text: str, final: bool) -> Sequence[Finding]:
        plain = text
        if self._unfinished or _OPENER.search(text):
            text, plain = self._unescape(self._unfinished + text, final)
        self._before = (self._before + text[-_LOOKS_BACK:])[-_LOOKS_BACK:]
        self._length += len(plain)
        if not self._shifts[-1] and not self._marks:
            findings = self._inner.feed(plain, final)
            self.settled = self._inner.settled
            return self._fresh(findings) if findings and self._also_written else findings
        if self._also_written and not self._as_written:
            self._as_written = self._inner.copy()
        findings = [
            Finding(self._start(start), self._end(end), category, value)
            for start, end, category, value in self._inner.feed(plain, final)
        ]
        self.settled = self._start(self._inner.settled)
        if (passed := bisect_right(self._marks, 2 * self._inner.settled)) > _TRIM_AT:
            del self._marks[: passed - 1], self._shifts[: passed - 1]
        if not self._as_written:
            return findings
        self._waiting += [*findings, *self._as_written.feed(text, final)]
        self.settled = min(self.settled, self._as_written.settled)
        ready = [finding for finding in self._waiting if finding.start < self.settled]
        self._waiting = [finding for finding in self._waiting if finding.start >= self.settled]
        return self._fresh(sorted(ready, key=widest_first))

    def _fresh(self, findings: Sequence[Finding]) -> list[Finding]:
        return [finding for finding in findings if not self._cover.repeats(finding)]

    def _unescape(self, text: str, final: bool) -> tuple[str, str]:
        """The part of `text` that can be passed on, as written and without its escapes."""
        first = done = len(self._before)
        text = self._before + text
        pieces, length = [], self._length
        stop = self._unfinished_from(text, first, final)
        worth_searching = len(text) < _LONG_TEXT or may_hold_escape(text)
        for escape in _ESCAPE.finditer(text, first) if worth_searching else ():
            if escape.start() >= stop:
                break
            if escape.end() > stop:
                stop = self._unfinished_from(text, escape.end(), final)
            if (meant := _meaning(escape[0])) != escape[0]:
                pieces += [text[done : escape.start()], meant]
                length += escape.start() - done + len(meant)
                done = escape.end()
                self._mark(2 * length + (not meant), len(escape[0]) - len(meant))
        self._unfinished = text[stop:]
        return text[first:stop], "".join(pieces) + text[done:stop]

    @staticmethod
    def _unfinished_from(text: str, start: int, final: bool) -> int:
        start = max(start, len(text) - _LONGEST_UNFINISHED)
        begun = None if final else _UNFINISHED.search(text, start)
        return begun.start() if begun else len(text)

    def _mark(self, mark: int, saved: int) -> None:
        if self._marks and self._marks[-1] == mark:
            self._shifts[-1] += saved
        else:
            self._marks.append(mark)
            self._shifts.append(self._shifts[-1] + saved)

    def _start(self, offset: int) -> int:
        """Where the unescaped text's character at `offset` starts in the written text."""
        return offset + self._shifts[bisect_right(self._marks, 2 * offset + 1)]

    def _end(self, offset: int) -> int:
        """Where the unescaped text's character before `offset` ends in the written text."""
        return offset + self._shifts[bisect_right(self._marks, 2 * offset)]
