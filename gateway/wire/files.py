"""Files that are uploaded or downloaded: JSON Lines, other text, or bytes that hold no text."""

import re
from typing import Any

from gateway.core.limits import Limits, PastLimit, Unreadable
from gateway.core.reply import Media
from gateway.wire import media
from gateway.wire.document import dump, parse

_BINARY = re.compile(rb"\A%PDF-|[\x00-\x06\x0e-\x1a]")
_MAGIC: dict[Media, re.Pattern[bytes]] = {
    "image": re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL),
    "audio": re.compile(
        rb"ID3[\x02-\x04]|OggS\0|fLaC[\0\x80]|RIFF....WAVE|\xff[\xf1-\xfb]", re.DOTALL
    ),
    "video": re.compile(rb"\0...ftyp|\x1aE\xdf\xa3", re.DOTALL),
}


def media_kind(data: bytes, label: str) -> Media | None:
    """Whether a file is an image, audio or video. An SVG is text, whatever its label."""
    by_magic = next((kind for kind, magic in _MAGIC.items() if magic.match(data)), None)
    return by_magic or (media.kind(label) if _BINARY.search(data) else None)


def read_file(data: bytes, limits: Limits) -> list[Any] | None:
    """A file as a document: each line's JSON, or else its text as one string. None if binary."""
    if _BINARY.search(data) or media_kind(data[:16], ""):
        return None
    if data.lstrip().startswith(b"{"):
        if sum(map(data.count, (b",", b"{", b"[", b"\n"))) > limits.json_values:
            raise PastLimit("the number of JSON values", limits, "json_values")
        try:
            lines = [parse(line, limits) if line.strip() else None for line in data.split(b"\n")]
        except PastLimit:
            raise
        except Unreadable:
            lines = []
        if lines and all(line is None or type(line) is dict for line in lines):
            return lines
    return [data.decode("utf-8", "surrogateescape")]


def write_file(data: bytes, edited: list[Any], limits: Limits) -> bytes:
    """The file with the changes made to `read_file`'s result. Other lines keep their bytes."""
    if type(edited[0]) is str:
        return edited[0].encode("utf-8", "surrogateescape")
    lines = zip(data.split(b"\n"), read_file(data, limits) or (), edited, strict=True)
    return b"\n".join(
        raw if new == old else dump(new) + raw[len(raw.rstrip()) :] for raw, old, new in lines
    )
