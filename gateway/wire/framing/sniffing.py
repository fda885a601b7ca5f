"""Telling how a body is framed from its first bytes, since servers mislabel their replies."""

from typing import Literal

from gateway.wire.document import BOM

type Opening = Literal["events", "binary", "object", "array", "other"]
"""What a body starts with: a server-sent event, an AWS event, or a JSON object or array."""

OPENING_BYTES = 4096
"""The most that is read to tell. After that the label decides."""
_EVENT_FIELDS = (b"data:", b"event:", b"id:", b"retry:", b":")
_BY_FIRST_BYTE: dict[bytes, Opening] = {b"{": "object", b"[": "array"}


def sniff(start: bytes) -> Opening | None:
    """What the body opens with, or None if these bytes are too few to say."""
    if start and start[0] < 9:  # An AWS event starts with its length, and no text starts so.
        return "binary"
    text = start.removeprefix(BOM).lstrip()
    if text.startswith(_EVENT_FIELDS):
        return "events"
    if BOM.startswith(start) or any(field.startswith(text) for field in _EVENT_FIELDS):
        return None
    return _BY_FIRST_BYTE.get(text[:1], "other")
