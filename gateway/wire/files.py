"""Files that are uploaded or downloaded: JSON Lines, other text, or bytes that hold no text."""

import re
from typing import Any

from gateway.core.limits import Limits, PastLimit, Unreadable
from gateway.core.reply import Media
from gateway.wire import media
from gateway.wire.document import Object, dump, parse

_BINARY = re.compile(rb"\A%PDF-|[\x00-\x06\x0e-\x19]")  # Some CSV files end in Ctrl-Z, 0x1a.
_MAGIC: dict[Media, re.Pattern[bytes]] = {
    "image": re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL),
    "audio": re.compile(
        rb"ID3[\x02-\x04]|OggS\0|fLaC[\0\x80]|RIFF....WAVE|\xff[\xf1-\xfb]", re.DOTALL
    ),
    "video": re.compile(rb"\0...ftyp|\x1aE\xdf\xa3", re.DOTALL),
}
_API_KEYS = (
    *("body", "params", "request", "response", "result", "messages", "contents"),
    *("modelInput", "modelOutput"),
)
"""Where a line of a batch or of training data holds an API's request or reply."""


def media_kind(data: bytes, label: str) -> Media | None:
    """Whether a file is an image, audio or video. An SVG is text, whatever its label."""
    by_magic = next((kind for kind, magic in _MAGIC.items() if magic.match(data)), None)
    return by_magic or (media.kind(label) if _BINARY.search(data) else None)


def read_file(data: bytes, limits: Limits) -> list[Any] | None:
    """A file as a document: its lines if each is JSON, or else one string. None if binary.

    Only a line that holds an API's request or reply is parsed. Any other is the app's own data, in
    which no key is opaque and keys and numbers can be values, so it is left as text.
    """
    if _BINARY.search(data):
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
            pairs = zip(data.split(b"\n"), lines, strict=True)
            return [line if not line or _is_api_line(line) else _text(raw) for raw, line in pairs]
    return [_text(data)]


def _is_api_line(line: Object) -> bool:
    return "custom_id" in line or any(type(line.get(key)) in (dict, list) for key in _API_KEYS)


def _text(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def _line(raw: bytes, edited: Any) -> bytes:
    if type(edited) is str:
        return edited.encode("utf-8", "surrogateescape")
    return dump(edited) + raw[len(raw.rstrip()) :]


def write_file(data: bytes, edited: list[Any], limits: Limits) -> bytes:
    """The file with the changes made to `read_file`'s result. Other lines keep their bytes."""
    if len(edited) == 1:
        return _line(data, edited[0])
    lines = zip(data.split(b"\n"), read_file(data, limits) or (), edited, strict=True)
    return b"\n".join(raw if new == old else _line(raw, new) for raw, old, new in lines)
