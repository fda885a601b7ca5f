"""Reading a stream's event without parsing it, where it differs from the last only in its text.

Most events of a stream are like that. The text is still read as a JSON string, and all around it
has to match byte for byte, so the result is the one that parsing would give.
"""

import re
from json.decoder import scanstring  # type: ignore[attr-defined]
from typing import Any

from gateway.wire.content import FrameContent, Text
from gateway.wire.media import MARKDOWN_MARK

_LONGEST = 2048
# OpenAI pads each event with random letters, to hide the token's length.
_PADDING = re.compile(r'(.*"obfuscation": ?")[A-Za-z0-9]*(".*)', re.DOTALL)
_TEXT_START = re.compile(rb': ?"')


class EventTemplate:
    """The bytes around the text of an event."""

    __slots__ = ("_after", "_before", "_end", "_item", "summary")

    def __init__(self, before: bytes, after: str, end: str, item: Text, summary: Any) -> None:
        self._before, self._after, self._end = before, after, end
        self._item, self.summary = item, summary

    @classmethod
    def of(
        cls, raw: bytes, out: FrameContent, summary: Any, opaque: frozenset[str]
    ) -> "EventTemplate | None":
        """The template of a parsed event, if that held one stretch of text and no more."""
        if len(out.items) != 1 or out.derived or out.attachments:
            return None
        item = out.items[0]
        if type(item) is not Text or item.whole or item.restore is not str or not item.path:
            return None
        if item.source.extra or len(raw) > _LONGEST:
            return None
        # With the key in one place alone and no escapes around, that place is the text's.
        key = b'"%s"' % str(item.path[-1]).encode()
        opening = raw.count(key) == 1 and _TEXT_START.match(raw, raw.find(key) + len(key))
        if not opening:
            return None
        before = raw[: opening.end()]
        text, after = _string(raw, len(before))
        if text != item.text or b"\\" in before or "\\" in after:
            return None
        pad = "obfuscation" in opaque and _PADDING.fullmatch(after)
        after, end = pad.groups() if pad else (after, "")
        return cls(before, after, end, item, summary)

    def read(self, raw: bytes) -> Text | None:
        """The text of an event that fits. None for any other."""
        if len(raw) > _LONGEST or not raw.startswith(self._before):
            return None
        text, after = _string(raw, len(self._before))
        if self._end:
            padding = after[len(self._after) : -len(self._end)]
            if padding and not (padding.isascii() and padding.isalnum()):
                return None
            fits = after == f"{self._after}{padding}{self._end}"
        else:
            fits = after == self._after
        if not (fits and text) or MARKDOWN_MARK in text:
            return None
        return Text(self._item.source, text, self._item.path)


def _string(raw: bytes, start: int) -> tuple[str, str]:
    """The JSON string whose content starts here, and what follows it."""
    rest = raw[start:].decode("utf-8", "surrogateescape")
    try:
        text, end = scanstring(rest, 0)
    except ValueError:
        return "", ""
    return text, rest[end:]
