"""How a format says where the text in a frame lives.

A format takes the fields that it knows out of the parsed frame. Whatever strings are left are
swept up and scanned too, unless they are listed as opaque. The parsed frame can be spent this way
because a rewrite starts again from the bytes.
"""

import itertools
import json
import re
import string
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from cachetools import FIFOCache

from gateway.core.reply import Channel, Media
from gateway.wire import media as media_in
from gateway.wire.document import Object, Path

_PLAIN_KEY = re.compile(r"[A-Za-z_]{1,32}")
# What stands under these is the model's or a tool's own JSON, where "id" or "type" can hold text.
DATA_KEYS = frozenset({"arguments", "args", "parsed", "json", "structuredContent", "attributes"})
_JSON_OPENING = re.compile(r'\s*(?:\{|\[\s*[\[{"]|\[[\d\s,.-]+\]\s*$)')

# A sweep remembers nothing between frames, and two files under one key would be joined.
_serial = itertools.count()


type Kind = Literal["content", "extra", "spelling", "reading", "echo", "history"]
"""What a piece is to its exchange. Every kind is scanned.

- content: what the model said, or the newest turn of a request.
- extra: a copy of the content, or metadata.
- spelling: an extra that may spell out text of any channel, as log probabilities do.
- reading: another way in which a client could join the same frames. It is never stored.
- echo: a reply's copy of the request. It is no leak, but is masked if the reply is redacted.
- history: an earlier turn of a request.
"""


@dataclass(frozen=True, slots=True)
class Source:
    """A piece, as its format knows it."""

    key: str
    channel: Channel = "text"
    choice: int = 0
    tool: str | None = None
    call: str | None = None
    """Pieces of one tool call share this, so that they can be released together."""
    json: bool = False
    """The text is JSON: escapes are decoded for scorers, and a redaction keeps it valid."""
    signed: bool = False
    """The provider rejects the piece on a later turn if it was edited."""
    sealed: bool = False
    """The piece sums up reasoning that the provider has encrypted, so it keeps its stand-ins."""
    kind: Kind = "content"
    restates_prompt: bool = False
    """The piece is the provider's summary of the conversation, so the prompt in it is no leak."""

    @property
    def extra(self) -> bool:
        """Whether the piece is anything other than what was just said."""
        return self.kind != "content"

    @property
    def repeats_request(self) -> bool:
        """Whether the app has sent this text before, so that a finding in it fires no rule."""
        return self.kind in ("echo", "history")


def extra_if(is_extra: bool) -> Kind:
    return "extra" if is_extra else "content"


_PLAIN = Source("")
# Each request of a conversation has the same few hundred swept fields, so their sources are kept.
_swept: FIFOCache[tuple[object, ...], Source] = FIFOCache(8192)
_KEPT_DEPTH, _KEPT_NAME = 8, 128


class Text(NamedTuple):
    """The next stretch of a piece, and where in the frame it stands."""

    source: Source
    text: str
    path: Path
    """Empty for text that any rewrite drops."""
    restore: Callable[[str], Any] = str
    """Turns the redacted text into the value to put at `path`."""
    whole: bool = False
    """This is all of the piece."""


class End(NamedTuple):
    """The provider has finished a piece, or moved on from it.

    The piece may still resume, so a tail that is plainly the start of a value stays held.
    """

    source: Source
    certain: bool = False
    """Nothing that follows can be joined to the piece, so its tail is judged as it stands."""


class DerivedField(NamedTuple):
    """A value that repeats a choice's text in a form that cannot be edited, so it is blanked."""

    path: Path
    blank: Any
    choice: int = 0
    same_frame: bool = False
    """The field repeats only the text beside it, not all that came before."""
    after: Source | None = None
    """The field may run ahead of this piece, so its frame waits for the piece to end."""


class Attachment(NamedTuple):
    """The next part of an image, audio or video piece. Parts with one source's key are joined."""

    source: Source
    media: Media
    mime: str
    data: str | bytes | None
    """Base64 that decodes by itself, or bytes. None where the reply only names a URL or a file."""


class FrameContent:
    """What one frame holds."""

    __slots__ = ("attachments", "derived", "items", "one_off")

    def __init__(self) -> None:
        self.items: list[Text | End] = []
        self.derived: list[DerivedField] = []
        self.attachments: list[Attachment] = []
        self.one_off = False
        """The format knows that no later frame continues this one's unknown strings."""

    def says_more(self, first: int = 0) -> bool:
        """Whether the items from `first` on add to what the model said."""
        items = self.items[first:]
        return any(type(item) is Text and item.text and not item.source.extra for item in items)

    def take(self, node: Object, at: Path, key: str, source: Source, whole: bool = False) -> None:
        """Claim a string as the next stretch of a piece. Other types are left to the sweep."""
        value = node.get(key)
        if type(value) is str:
            node[key] = None
            if value:
                self.items.append(Text(source, value, (*at, key), str, whole))
                if media_in.MARKDOWN_MARK in value:
                    self._attach_markdown(source, value)

    def take_object(self, node: Object, at: Path, key: str, source: Source) -> None:
        """Claim any JSON value, keys and numbers included, as a whole piece."""
        value = node.get(key)
        if isinstance(value, dict | list) and value:
            node[key] = None
            text = json.dumps(value, ensure_ascii=False)
            self.items.append(Text(replace(source, json=True), text, (*at, key), json.loads, True))

    def attach(self, like: Source | None, media: Media, mime: str, data: object) -> None:
        """Report a whole file: base64, or a data URL. Any other value only names one."""
        like = like or Source("")
        key = f"{like.choice}.{media}.{next(_serial)}"
        self.attach_part(Source(key, like.channel, like.choice, like.tool), media, mime, data)

    def attach_part(self, source: Source, media: Media, mime: str, data: object) -> None:
        """Report the next part of a file that comes over several frames."""
        self.attachments.append(Attachment(source, media, *media_in.content(mime, data)))

    def _attach_markdown(self, like: Source | None, text: str) -> None:
        for url in media_in.in_markdown(text):
            self._attach_data_url(like, url)

    def _attach_data_url(self, like: Source | None, url: str) -> None:
        if media := media_in.kind(url[5:11]):
            self.attach(like, media, "", url)

    def touch(self, source: Source) -> None:
        """Tie this frame to a piece that it has no text of, such as the start of a tool call."""
        self.items.append(Text(source, "", ()))

    def end(self, source: Source, certain: bool = False) -> None:
        self.items.append(End(source, certain))

    def sweep(
        self, node: Any, at: Path, opaque: frozenset[str], like: Source | None = None
    ) -> None:
        """Claim each string left under `node` as a whole piece, in the channel of `like`."""
        is_object = type(node) is dict
        for key, value in node.items() if is_object else enumerate(node):
            if not value or key in opaque:
                continue
            if type(value) is str:
                node[key] = None
                if is_media(value):
                    self._attach_data_url(like, value)
                    continue
                path = (*at, key)
                self.items.append(Text(_swept_source(path, value, like), value, path, str, True))
                if key in media_in.LINK_KEYS and (media := media_in.linked(node, path)):
                    self.attach(like, media, "", value if value.startswith("data:") else None)
                elif media_in.MARKDOWN_MARK in value:
                    self._attach_markdown(like, value)
            elif key in DATA_KEYS and isinstance(value, dict | list):
                self.take_object(node, at, key, _swept_source((*at, key), "{", like))
            elif type(value) is dict or type(value) is list:
                self.sweep(value, (*at, key), opaque, like)


_DATA_URL = re.compile(r"data:(?:image|audio|video|application/pdf)[\w/.+-]*;base64,")
_BASE64 = f"{string.ascii_letters}{string.digits}_+/=\r\n-".encode()


def is_media(value: str) -> bool:
    if not (value.startswith("data:") and value.isascii() and (head := _DATA_URL.match(value))):
        return False
    # A regex would take ten times as long over a large image.
    return not value[head.end() :].encode().translate(None, _BASE64)


def path_key(path: Path) -> str:
    # Piece keys are stored, and an object's key can be anything, a secret included.
    return ".".join(
        [str(key) if type(key) is int or _PLAIN_KEY.fullmatch(str(key)) else "*" for key in path]
    )


def _swept_source(path: Path, value: str, like: Source | None) -> Source:
    """The source of a string that no format claimed."""
    like, is_json = like or _PLAIN, _JSON_OPENING.match(value) is not None
    flags = (is_json, like.signed, like.sealed, like.restates_prompt)
    traits = (path, like.channel, like.choice, like.tool, like.kind, flags)
    if source := _swept.get(traits):
        return source
    source = Source(
        path_key(path),
        like.channel,
        like.choice,
        like.tool,
        json=is_json,
        signed=like.signed,
        sealed=like.sealed,
        kind="echo" if like.kind == "echo" else "extra",
        restates_prompt=like.restates_prompt,
    )
    if len(path) <= _KEPT_DEPTH and "*" not in source.key and len(like.tool or "") <= _KEPT_NAME:
        _swept[traits] = source
    return source
