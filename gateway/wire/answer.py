"""The pieces of one choice, in formats that never say when a text is over."""

from dataclasses import replace
from typing import Any

from gateway.core.reply import Channel
from gateway.wire.content import FrameContent, Source, Text
from gateway.wire.document import Object, Path
from gateway.wire.formats.openai_logprobs import LogprobReader
from gateway.wire.unknown_fields import UnknownFieldJoiner

# A piece ends when the answer moves on to a later stage. A step back ends nothing: the client
# joins the text around it, so a value could be split there.
_STAGE: dict[Channel, int] = {
    "reasoning": 0,
    "text": 1,
    "transcript": 1,
    "tool_call": 2,
    "tool_result": 2,
}


class Answer:
    """Tracks the open pieces of one choice, and ends each when the answer moves past it."""

    def __init__(self, number: int, opaque: frozenset[str], structured: bool) -> None:
        self.number = number
        self.like = Source(str(number), choice=number)
        self.unknown_fields = UnknownFieldJoiner(self.like, opaque)
        self.tokens = LogprobReader(Source(f"{number}.text", choice=number, json=structured))
        self._structured = structured
        self.open: dict[str, Source] = {}
        self._calls = 0

    def source(self, name: str, channel: Channel = "text", **traits: Any) -> Source:
        """The piece called `name`, which stays open from frame to frame."""
        if name not in self.open:
            self.open[name] = Source(f"{self.number}.{name}", channel, self.number, **traits)
        return self.open[name]

    def text(self) -> Source:
        return self.source("text", json=self._structured)

    def end_text(self, out: FrameContent) -> None:
        if "text" in self.open:
            out.end(self.open.pop("text"))

    def new_call(self, tool: str, channel: Channel = "tool_call") -> Source:
        """The next tool call or result. Its pieces are made with `part_of`."""
        self._calls += 1
        key = f"{self.number}.{channel}.{self._calls}"
        call = key if channel == "tool_call" else None
        return Source(key, channel, self.number, tool or None, call, kind="extra")

    def move_on(self, out: FrameContent, first: int = 0, as_far_as: Channel = "tool_call") -> None:
        """End the pieces of earlier stages that the items from `first` on added nothing to."""
        written = {item.source for item in out.items[first:] if type(item) is Text}
        stage = max((_STAGE[source.channel] for source in written if not source.extra), default=0)
        stage = min(stage, _STAGE[as_far_as])
        for name, source in list(self.open.items()):
            if _STAGE[source.channel] < stage and source not in written:
                out.end(self.open.pop(name))
        if stage > _STAGE["text"] and not any(source.kind == "spelling" for source in written):
            self.tokens.end(out)

    def finish(self, out: FrameContent) -> None:
        for source in self.open.values():
            out.end(source)
        self.open.clear()
        self.unknown_fields.end(out)
        self.tokens.end(out)


def part_of(call: Source, name: str, json: bool = False) -> Source:
    return replace(call, key=f"{call.key}.{name}", json=json, kind="content")


def take_any(out: FrameContent, node: Object, at: Path, key: str, source: Source) -> None:
    """Claim a string or a structure as a whole piece."""
    out.take(node, at, key, source, whole=True)
    out.take_object(node, at, key, source)


def after_text(notice: str, text_sent: bool) -> str:
    return f"\n\n{notice}" if notice and text_sent else notice
