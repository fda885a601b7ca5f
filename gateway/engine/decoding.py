"""From a piece as it was sent ("raw") to the text that scorers see, and back.

A fragment may end inside an escape, a surrogate pair or a number. That part is carried over, so
the decoded text and every offset in it are the same however the piece was cut.
"""

import json
import re
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from gateway.core.text import join_surrogates, well_formed


class Edit(NamedTuple):
    """A replacement that keeps the piece's encoding valid."""

    start: int
    end: int
    replacement: str


class Part(NamedTuple):
    """A stretch that can be replaced as one."""

    start: int
    end: int
    number: bool = False
    """It is a whole JSON number, so text in its place needs quotes."""


NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")
_PAIR = re.compile("[\ud800-\udbff][\udc00-\udfff]")


class PlainDecoder:
    """Joins a surrogate pair that arrived in two deltas, as a JavaScript client would."""

    __slots__ = ("_shifted_at", "_shifts", "carry", "length")

    def __init__(self) -> None:
        self.length = 0
        self.carry = ""
        self._shifted_at = array("q")
        self._shifts = array("q")

    def feed(self, raw: str, final: bool) -> str:
        raw, self.carry = self.carry + raw, ""
        if raw.isascii():
            self.length += len(raw)
            return raw
        if not final and "\ud800" <= raw[-1] <= "\udbff":
            raw, self.carry = raw[:-1], raw[-1]
        for joined, pair in enumerate(_PAIR.finditer(raw), 1):
            self._shift(self.length + pair.end() - joined, 1)
        text = well_formed(_PAIR.sub(lambda pair: join_surrogates(pair[0]), raw))
        self.length += len(text)
        return text

    def checkpoint(self) -> tuple[Any, ...]:
        """The decoder's state, for `restore` to go back to."""
        return self.length, self.carry, len(self._shifts)

    def restore(self, checkpoint: tuple[Any, ...]) -> None:
        self.length, self.carry, shifts = checkpoint
        del self._shifts[shifts:], self._shifted_at[shifts:]

    def raw_offset(self, offset: int) -> int:
        if not self._shifts:
            return offset
        passed = bisect_right(self._shifted_at, offset)
        return offset + (self._shifts[passed - 1] if passed else 0)

    def boundary(self, offset: int) -> int:
        """The nearest offset, at or before this one, that no edit can straddle."""
        return offset

    def edits(self, start: int, end: int, marker: str, continues: bool) -> Iterator[Edit]:
        """What hides a span, in decoded offsets. One that `continues` another needs no marker."""
        yield Edit(start, end, "" if continues else marker)

    def parts(self, start: int, end: int, read: Callable[[int, int], str]) -> list[Part]:
        """A span, without any of the structure of JSON that it runs across."""
        return [Part(start, end)]

    def string_start(self, offset: int) -> int | None:
        """Where the JSON string that holds this offset starts, if one does."""
        return None

    def _shift(self, offset: int, extra: int) -> None:
        """From decoded `offset` on, the raw text is `extra` characters further ahead."""
        self._shifted_at.append(offset)
        self._shifts.append(extra + (self._shifts[-1] if self._shifts else 0))


_HIGH = r"(?:\\u[dD][89abAB][0-9a-fA-F]{2}|[\ud800-\udbff])"
_LOW = r"(?:\\u[dD][c-fC-F][0-9a-fA-F]{2}|[\udc00-\udfff])"
_INSIDE = re.compile(
    # A run of text and of escapes that each stand for one whole character is taken in one step.
    r'(?P<run>(?:[^"\\\ud800-\udfff]++|\\["\\/bfnrt]|\\u(?![dD][89a-fA-F])[0-9a-fA-F]{4})++)'
    rf'|(?P<quote>")|{_HIGH}{_LOW}|\\u[0-9a-fA-F]{{4}}|(?P<odd>.)',
    re.DOTALL,
)
_UNFINISHED = re.compile(rf"{_HIGH}?(?:\\(?:u[0-9a-fA-F]{{0,3}})?)?\Z")
_MAX_BARE = 1024
_OUTSIDE = re.compile(
    rf'[ \t\r\n{{}}\[\],:]+|(?P<quote>")|(?P<bare>[^ \t\r\n{{}}\[\],:"]{{1,{_MAX_BARE}}})'
)
_ESCAPE = re.compile(r"\\(?:u....|.)")
_decode_string = json.JSONDecoder(strict=False).raw_decode
_JSON_OPENINGS = frozenset('{["`-0123456789')


class JsonDecoder(PlainDecoder):
    """Decodes the escapes in JSON text, and keeps its structure so that scorers see the keys.

    It is a lexer, not a parser: models write broken JSON, and that has to be scanned too.
    """

    def __init__(self) -> None:
        super().__init__()
        self._is_json: bool | None = None
        self._in_string = self._expects_key = False
        self._containers: list[int] = []  # For each open object its offset plus 1, for a list 0.
        # The values that an edit may touch: contents of strings, and bare numbers and literals.
        self._starts = array("q")
        self._ends = array("q")
        self._bare = bytearray()
        self._key_of = array("q")  # The object that a string is a key of, or 0.
        self._edited_keys: dict[int, list[int]] = {}

    def feed(self, raw: str, final: bool) -> str:
        if self._is_json is None and (opening := raw.lstrip(" \t\r\n")[:1]):
            self._is_json = opening in _JSON_OPENINGS
        if not self._is_json:
            return super().feed(raw, final)
        raw, self.carry = self.carry + raw, ""
        parts: list[str] = []
        position = 0
        while position < len(raw):
            token = (_INSIDE if self._in_string else _OUTSIDE).match(raw, position)
            assert token is not None
            if not final and self._may_grow(token):
                self.carry = raw[position:]
                break
            parts.append(self._take(token))
            position = token.end()
        return "".join(parts)

    def checkpoint(self) -> tuple[Any, ...]:
        lexer = self._is_json, self._in_string, self._expects_key, list(self._containers)
        return super().checkpoint(), lexer, len(self._ends), self._ends[-1:]

    def restore(self, checkpoint: tuple[Any, ...]) -> None:
        plain, lexer, values, last_end = checkpoint
        super().restore(plain)
        self._is_json, self._in_string, self._expects_key, self._containers = lexer
        del self._starts[values:], self._bare[values:], self._key_of[values:]
        self._ends[values - len(last_end) :] = last_end

    def _may_grow(self, token: re.Match[str]) -> bool:
        if token.lastgroup == "bare":
            return token.end() == len(token.string) and len(token[0]) < _MAX_BARE
        if not self._in_string or token.lastgroup in ("run", "quote"):
            return False
        return _UNFINISHED.match(token.string, token.start()) is not None

    def _take(self, token: re.Match[str]) -> str:
        kind, text = token.lastgroup, token[0]
        if kind == "quote":
            self._in_string = not self._in_string
            if self._in_string:
                self._open(self.length + 1, 0, bare=False)
        elif kind == "bare":
            text = well_formed(text)
            self._open(self.length, len(text), bare=True)
        elif self._in_string:
            if kind == "odd":
                text = well_formed(text)
            elif kind == "run" and "\\" in text:
                text = self._unescape_run(text)
            elif kind is None:
                text = join_surrogates(_decode_string(f'"{text}"')[0])
                self._shift(self.length + 1, len(token[0]) - 1)
            self._ends[-1] = self.length + len(text)
        else:
            self._nest(text)
        self.length += len(text)
        return text

    def _unescape_run(self, raw: str) -> str:
        ahead = before = self._shifts[-1] if self._shifts else 0
        for escape in _ESCAPE.finditer(raw):
            start, end = escape.span()
            ahead += end - start - 1
            self._shifted_at.append(self.length + end - (ahead - before))
            self._shifts.append(ahead)
        text: str = _decode_string(f'"{raw}"')[0]
        return text

    def _nest(self, punctuation: str) -> None:
        for offset, mark in enumerate(punctuation, self.length + 1):
            if mark in "{[":
                self._containers.append(offset if mark == "{" else 0)
            elif mark in "}]":
                del self._containers[-1:]
            if not mark.isspace():
                self._expects_key = mark in "{," and bool(self._containers)

    def _open(self, start: int, size: int, bare: bool) -> None:
        self._starts.append(start)
        self._ends.append(start + size)
        self._bare.append(bare)
        self._key_of.append(self._containers[-1] if self._expects_key else 0)

    def boundary(self, offset: int) -> int:
        value = bisect_right(self._ends, offset)
        if value < len(self._ends) and self._bare[value]:
            return min(offset, self._starts[value])
        return offset

    def edits(self, start: int, end: int, marker: str, continues: bool) -> Iterator[Edit]:
        if not self._is_json:
            yield from super().edits(start, end, marker, continues)
            return
        value = bisect_right(self._ends, start)
        while value < len(self._ends) and self._starts[value] < end:
            first, last = self._starts[value], self._ends[value]
            if self._bare[value]:
                yield Edit(first, last, f'"{marker}"')
            elif first < last:
                seamless = continues and first < start
                text = "" if seamless else marker + self._key_number(value)
                yield Edit(max(first, start), min(last, end), text)
            value += 1

    def parts(self, start: int, end: int, read: Callable[[int, int], str]) -> list[Part]:
        values = range(bisect_right(self._ends, start), bisect_left(self._starts, end))
        parts = []
        for value in values:
            first, last = self._starts[value], self._ends[value]
            if self._bare[value] and NUMBER.fullmatch(read(first, last)):
                parts.append(Part(first, last, number=True))
            elif first < last:
                parts.append(Part(max(first, start), min(last, end)))
        # Several bare words in a row are prose or code, with no structure to keep.
        is_prose = all(self._bare[value] for value in values) and not all(p.number for p in parts)
        return [Part(start, end)] if is_prose or not parts else parts

    def string_start(self, offset: int) -> int | None:
        value = bisect_right(self._ends, offset)
        if value < len(self._ends) and not self._bare[value] and self._starts[value] <= offset:
            return self._starts[value]
        return None

    def _key_number(self, value: int) -> str:
        """A suffix for an object's edited keys after the first, which parsers would merge."""
        if not (owner := self._key_of[value]):
            return ""
        edited = self._edited_keys.setdefault(owner, [])
        place = bisect_left(edited, value)
        if value not in edited[place : place + 1]:
            edited.insert(place, value)
        return f"#{place + 1}" if place else ""
