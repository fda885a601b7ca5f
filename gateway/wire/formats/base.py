"""The contract of an API format: where its text lives, and how its replies end."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

from gateway.core.limits import Limits
from gateway.wire.choices import ChoiceNumbers
from gateway.wire.content import FrameContent
from gateway.wire.document import Object, Path, child, children, string
from gateway.wire.framing.base import Framing, Message
from gateway.wire.framing.ndjson import Ndjson
from gateway.wire.framing.sniffing import sniff
from gateway.wire.framing.sse import Sse
from gateway.wire.framing.whole import Whole
from gateway.wire.request import OPAQUE, MessageReader, Request
from gateway.wire.unknown_fields import UnknownFieldJoiner


class Route(NamedTuple):
    """Requests that a format reads."""

    end: str
    """A regex for the end of the path, which is percent-decoded and has no query."""
    method: str = "POST"
    reads_reply: bool = True
    """False where only the request holds text, as when counting tokens."""


def new_request(body: Object, structured: bool = False) -> Request:
    """A request whose body has `model` and `stream`, as in most APIs."""
    model = string(body, "model") or None
    return Request(model=model, stream=bool(body.get("stream")), structured=structured)


def names_json(node: Object, key: str) -> bool:
    """Whether the output format under `key` is one of the JSON types."""
    return string(child(node, key), "type").startswith("json")


def one_or_many(node: Object, at: Path, key: str) -> list[tuple[Object, Path]]:
    """The objects under `key`, which holds a list of them or a lone one."""
    single = child(node, key)
    return [(single, (*at, key))] if single else list(children(node, at, key))


def named_event(kind: str, /, **fields: object) -> Message:
    """An event with its type in an `event:` line too. Anthropic's SDK drops one without it."""
    return Message({"type": kind, **fields}, kind)


class Format(ABC):
    """An instance follows one reply. It sees each frame twice: as it arrives, and as it leaves."""

    name: ClassVar[str]
    opaque: ClassVar[frozenset[str]]
    """Keys whose values are never model text: ids, enumerations, signatures, media."""
    request_opaque: ClassVar[frozenset[str]] = OPAQUE
    routes: ClassVar[tuple[Route, ...]]
    history_key: ClassVar[str] = ""
    """The list in a request that an agent resends with every turn, if `message_reader` reads it."""
    repeatable: ClassVar[bool] = False
    """After an event with one stretch of text and no more, the same event with another text
    changes nothing in the format's state, and has the same summary. So it need not be read."""
    counters: ClassVar[tuple[str, ...]] = ()
    """Keys of whole numbers that may change too. A format that has any is told of each such event
    through `repeat`, where it can keep its state and give another summary."""
    has_choices: ClassVar[bool] = False
    """A reply can hold several answers, each with an index."""
    reads_files: ClassVar[bool] = False
    """A request's body can be any file, and not only a JSON object or a form."""
    blocks_with_error: ClassVar[bool] = False
    """The format has no content filter to imitate, so `block_style` is always `error`."""
    line_mark: ClassVar[re.Pattern[bytes] | None] = None
    """In a format that streams lines of JSON, what a first line has and a whole reply lacks."""

    def __init__(self, request: Request, streams: bool) -> None:
        self.request = request
        self.streams = streams
        self.numbers = ChoiceNumbers(request.choices)
        self.refused: set[int] = set()
        """Choices that the provider itself refused or filtered."""
        self.reply_id = ""
        """The id by which a later request can carry on from this reply, if any."""
        self.handles: list[str] = []
        """What else a later request can carry on from, such as a compacted history."""
        self.finished = False
        """The reply has said that it is over."""
        self.finish_in_doubt = False
        """Text has followed such a claim, so only the end of the stream can confirm another."""
        self.unknown_fields = UnknownFieldJoiner(self.opaque, request.choices)
        self.errored = False
        """The stream has reported an error, so its open pieces were cut short."""

    @classmethod
    @abstractmethod
    def read_request(cls, body: Object, path: str) -> Request:
        """Read a request. The strings that are taken may be removed from `body`."""

    @classmethod
    def message_reader(cls, settings: Object, path: str) -> MessageReader | None:
        """What `read_request` would read each item under `history_key` with, if that is certain."""
        return None

    @classmethod
    def error_body(cls, status: int, code: str, message: str) -> Object:
        """An error that the format's SDKs can read. OpenAI's shape is the most widely known."""
        return {"error": {"message": message, "type": "scoregate", "param": None, "code": code}}

    @classmethod
    def framing(cls, request: Request, content_type: str, limits: Limits) -> Framing:
        # A request to stream can still get plain JSON, and some servers mislabel their streams.
        if "event-stream" in content_type or (request.stream and "json" not in content_type):
            return Sse(limits)
        return Whole(limits)

    @classmethod
    def framing_of_body(cls, request: Request, start: bytes, expected: Framing) -> Framing | None:
        """The framing that a body's first bytes show, or None if they are too few to say."""
        opening, limits = sniff(start), expected.limits
        if opening is None:
            return None
        if opening in ("events", "binary"):
            return cls.framing(replace(request, stream=True), "text/event-stream", limits)
        if opening == "other":
            return expected
        if cls.line_mark and opening == "object":
            line, newline, _ = start.lstrip().partition(b"\n")
            if cls.line_mark.search(line):
                return Ndjson(limits)
            if not newline:
                return None
            if type(expected) is Ndjson and line.rstrip().endswith(b"}"):
                return expected
        return Whole(limits)

    def read_frame(self, data: Any, event: str | None, out: FrameContent) -> None:
        """Take every string out of an arriving frame, the unknown ones included."""
        if type(data) is dict:
            had_finished, self.finished = self.finished, False
            self.read(data, event, out)
            if had_finished and out.says_more():
                self.finish_in_doubt = True
            elif had_finished:
                self.finished = True
        if not self.streams or out.one_off or self.errored:
            out.sweep(data, (), self.opaque)
        else:
            self.unknown_fields.read(data, (), out)
        self.unknown_fields.end_frame(out)

    @property
    def is_repeatable(self) -> bool:
        """Whether the next event may go unread, if it differs from the last only in its text."""
        return self.repeatable and not (self.finished or self.unknown_fields.is_waiting)

    def repeat(self, summary: Any, text: str, counters: Mapping[str, bytes]) -> Any:
        """Note an event that went unread, and return its summary, given that of the last one read.

        `counters` has the digits of each key that the event holds exactly once.
        """
        return summary

    @abstractmethod
    def read(self, data: Object, event: str | None, out: FrameContent) -> None:
        """Take the text that the format knows out of an arriving frame."""

    def summarise(self, data: Object, event: str | None) -> Any:
        """What `sent` will need to know if this frame leaves. Called before `read`."""
        return None

    def sent(self, summary: Any) -> None:  # noqa: B027
        """A frame of a stream has left."""

    @abstractmethod
    def filtered(self, notice: str) -> Sequence[Message]:
        """The provider's own content-filter ending, to follow whatever has been sent."""

    def failed(self, code: str, message: str) -> Sequence[Message]:
        """An error in a stream that has begun."""
        return [Message(self.error_body(403, code, message))]
