"""Telling images, audio and video from the strings around them. Nothing here decodes one."""

import re
from typing import Any

from gateway.core.reply import Media
from gateway.wire.document import Object, Path

KINDS: tuple[Media, ...] = ("image", "audio", "video")
RAW_SPEECH = "audio/L16;rate=24000"
"""OpenAI's `pcm16`: one channel of 16-bit little-endian samples, with no header."""
MARKDOWN_MARK = "](data:"

_LINKS: dict[str | int, Media] = {f"{media}_url": media for media in KINDS}
LINK_KEYS = frozenset({"url", *_LINKS})

# The end of the text closes one too: in a stream, the rest is in frames still to come.
_IN_MARKDOWN = re.compile(r"\]\((data:\w+/[\w.+-]+;base64,[A-Za-z0-9+/=]{32,}+)(?:[)\s]|$)")
_DATA_URL_HEAD = re.compile(r"data:([^,]{0,200});base64,")
_LOCATION = re.compile(r"[a-zA-Z][\w+.-]{0,20}:")


def kind(mime: str) -> Media | None:
    family = mime.partition("/")[0].lower()
    return next((media for media in KINDS if media == family), None)


def kind_of_file(mime: str) -> Media | None:
    """A file of no stated type is most often an image, and must not pass unseen."""
    return kind(mime) if mime else "image"


def named_type(media: Media, name: str) -> str:
    """The type that a format's name, such as "png", stands for."""
    return f"{media}/{name}" if name.isalnum() and len(name) <= 8 else ""


def is_raw_audio(mime: str) -> bool:
    return mime.lower().startswith(("audio/l16", "audio/pcm"))


def listed(value: Any) -> list[str]:
    """The files in a field that holds one, or a list."""
    if not value:
        return []
    return [
        item for item in (value if type(value) is list else [value]) if item and type(item) is str
    ]


def linked(node: Object, path: Path) -> Media | None:
    """What the string at `path`, under one of `LINK_KEYS`, is the address of."""
    for key in path[-2:]:
        if key in _LINKS:
            return _LINKS[key]
    label = node.get("type")
    return kind(label.removesuffix("_url")) if type(label) is str else None


def in_markdown(text: str) -> list[str]:
    return _IN_MARKDOWN.findall(text)


def content(mime: str, value: object) -> tuple[str, str | None]:
    """A file's type and base64, or None for the latter where `value` does not hold the file."""
    if type(value) is not str:
        return mime, None
    if head := _DATA_URL_HEAD.match(value):
        return head[1] or mime, value[head.end() :]
    return mime, None if _LOCATION.match(value) else value
