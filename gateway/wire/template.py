"""Reading a stream's event without parsing it, where it differs from the last only in its text.

Most events of a stream are like that, apart from their padding and their counters. Those three are
the template's gaps. Each gap takes only what JSON allows there, and all around them has to match
byte for byte, so the result is the one that parsing would give.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from json.decoder import scanstring  # type: ignore[attr-defined]
from typing import Any, NamedTuple

from gateway.wire.content import FrameContent, Text
from gateway.wire.formats.base import Format
from gateway.wire.media import MARKDOWN_MARK

_LONGEST = 2048
_SHAPES = 256
# OpenAI pads each event with random letters, to hide the token's length.
_PADDING_KEY = "obfuscation"

_TEXT_GAP = r'(?:[^"\\\x00-\x1f]++|\\.)++'
_PADDING_GAP = "[A-Za-z0-9]*+"
_COUNTER_GAP = "0|[1-9][0-9]{0,17}"
# These find each kind of gap after its key.
_STRING = re.compile(f': ?"({_TEXT_GAP})"'.encode())
_PADDING = re.compile(f': ?"({_PADDING_GAP})"'.encode())
_COUNTER = re.compile(f": ?({_COUNTER_GAP})[,}} ]".encode())


class _Gap(NamedTuple):
    """A stretch of an event in which the next may differ."""

    start: int
    end: int
    pattern: str


class EventTemplate:
    """The bytes around the text of an event."""

    __slots__ = ("_around", "_match", "_repeat", "_summary", "_text_group", "item")

    def __init__(self, raw: bytes, gaps: list[_Gap], item: Text, summary: Any, api: Format) -> None:
        """The first of `gaps` is the text's."""
        ordered = sorted(gaps)
        starts, ends = (0, *(gap.end for gap in ordered)), (*(gap.start for gap in ordered), None)
        self._around = tuple(raw[start:end] for start, end in zip(starts, ends, strict=True))
        patterns = tuple(gap.pattern for gap in ordered)
        self._match = _shape(tuple(map(len, self._around)), patterns).fullmatch
        self._text_group = 2 * ordered.index(gaps[0]) + 1
        self._summary, self._repeat = summary, api.repeat if api.counters else None
        self.item = item
        """The text of the event that was parsed. Later texts have the same source and path."""

    @classmethod
    def of(cls, raw: bytes, out: FrameContent, summary: Any, api: Format) -> "EventTemplate | None":
        """The template of a parsed event, if that held one stretch of text and no more."""
        if len(out.items) != 1 or out.derived or out.attachments:
            return None
        item = out.items[0]
        if type(item) is not Text or item.whole or item.restore is not str or not item.path:
            return None
        if item.source.extra or len(raw) > _LONGEST:
            return None
        # With a key in one place alone and no escapes around, that place is its value's.
        text = _value(raw, str(item.path[-1]), _STRING)
        if not text or _decode(text[1]) != item.text:
            return None
        if b"\\" in raw[: text.start(1)] or b"\\" in raw[text.end(1) :]:
            return None
        gaps = [_Gap(*text.span(1), f"({_TEXT_GAP})"), *_other_gaps(raw, api)]
        return cls(raw, gaps, item, summary, api)

    def fits(self, raw: bytes) -> bool:
        """Whether the event has the template's bytes. Unlike `read`, this changes no state."""
        found = self._match(raw)
        return found is not None and found.groups()[::2] == self._around

    def read(self, raw: bytes) -> tuple[str, Any] | None:
        """The text and the summary of an event that fits. None for any other."""
        if len(raw) > _LONGEST or (found := self._match(raw)) is None:
            return None
        parts = found.groups()
        if parts[::2] != self._around:
            return None
        text = _decode(parts[self._text_group])
        if not text or MARKDOWN_MARK in text:
            return None
        if self._repeat is None:
            return text, self._summary
        return text, self._repeat(self._summary, text, found.groupdict())


def _other_gaps(raw: bytes, api: Format) -> Iterator[_Gap]:
    if _PADDING_KEY in api.opaque and (found := _value(raw, _PADDING_KEY, _PADDING)):
        yield _Gap(*found.span(1), f"({_PADDING_GAP})")
    for key in api.counters:
        if found := _value(raw, key, _COUNTER):
            yield _Gap(*found.span(1), f"(?P<{key}>{_COUNTER_GAP})")


def _value(raw: bytes, key: str, value: re.Pattern[bytes]) -> re.Match[bytes] | None:
    """The value of a key that the event has exactly once."""
    quoted = b'"%s"' % key.encode()
    return value.match(raw, raw.find(quoted) + len(quoted)) if raw.count(quoted) == 1 else None


@lru_cache(maxsize=_SHAPES)
def _shape(lengths: tuple[int, ...], gaps: tuple[str, ...]) -> re.Pattern[bytes]:
    """A regex that cuts an event at its gaps. It holds no ids, so that streams can share it."""
    pairs = zip(lengths, (*gaps, ""), strict=True)
    return re.compile("".join(f"((?s:.){{{length}}}){gap}" for length, gap in pairs).encode())


def _decode(string: bytes) -> str:
    """The text of a JSON string without its quotes. Empty if it has a broken escape."""
    text = string.decode("utf-8", "surrogateescape")
    if "\\" not in text:
        return text
    try:
        return str(scanstring(f'{text}"', 0)[0])
    except ValueError:
        return ""
