"""The pieces of one choice, in formats that never say when a text is over."""

from dataclasses import replace
from typing import Any

from gateway.core.reply import Channel
from gateway.wire.content import FrameContent, Source, Text
from gateway.wire.document import Object, Path
from gateway.wire.formats.openai_logprobs import LogprobReader

# A piece pauses when the answer moves on to a later stage. A step back pauses only the text.
_STAGE: dict[Channel, int] = {
    "reasoning": 0,
    "text": 1,
    "transcript": 1,
    "tool_call": 2,
    "tool_result": 2,
}


class Answer:
    """Tracks the open pieces of one choice, and ends each when the answer moves past it."""

    def __init__(self, number: int, structured: bool) -> None:
        self.number = number
        self.like = Source(str(number), choice=number)
        self.tokens = LogprobReader(Source(f"{number}.text", choice=number, json=structured))
        self._structured = structured
        self.open: dict[str, Source] = {}
        self.finished = False
        """The provider has said that the choice is over, and has added nothing since."""
        self.overran = False
        """Text has followed such a claim, so later claims end nothing."""
        self._calls = 0

    def source(self, name: str, channel: Channel = "text", **traits: Any) -> Source:
        """The piece called `name`, which stays open from frame to frame."""
        if name not in self.open:
            self.open[name] = Source(f"{self.number}.{name}", channel, self.number, **traits)
        return self.open[name]

    def text(self) -> Source:
        return self.source("text", json=self._structured)

    def pause(self, out: FrameContent, *names: str) -> None:
        """Break these pieces off. Each resumes under the same key."""
        for name in names:
            if source := self.open.pop(name, None):
                out.end(source)

    def new_call(self, tool: str, channel: Channel = "tool_call") -> Source:
        """The next tool call or result. Its pieces are made with `part_of`."""
        self._calls += 1
        key = f"{self.number}.{channel}.{self._calls}"
        call = key if channel == "tool_call" else None
        return Source(key, channel, self.number, tool or None, call, kind="extra")

    def end_frame(self, out: FrameContent, first: int, claims_finish: bool, alone: bool) -> None:
        """Pause what the items from `first` on have left behind. `alone`: it is the only choice."""
        if claims_finish or self.finished:
            said = out.says_more(first) or bool(out.attachments)
            self.overran |= said and self.finished
            self.finished = claims_finish or not said
            # A claim beside text may come with every chunk. If it is true, the stream ends next.
            if claims_finish and not self.overran and not (said and alone):
                self.finish(out)
        if len(self.open) > 1 or self.tokens.is_open or self._calls:
            self.move_on(out, first)

    def move_on(self, out: FrameContent, first: int = 0) -> None:
        """Pause the pieces of other stages that the items from `first` on added nothing to."""
        written = {item.source for item in out.items[first:] if type(item) is Text}
        stages = [_STAGE[source.channel] for source in written if not source.extra]
        if not stages:
            return
        stage = max(stages)
        for name, source in list(self.open.items()):
            stepped_back = source.channel == "text" and stage < _STAGE["text"]
            if (_STAGE[source.channel] < stage or stepped_back) and source not in written:
                out.end(self.open.pop(name))
        if stage > _STAGE["text"] and not any(source.kind == "spelling" for source in written):
            self.tokens.end(out)

    def finish(self, out: FrameContent) -> None:
        for source in self.open.values():
            out.end(source)
        self.open.clear()
        self.tokens.end(out)


def part_of(call: Source, name: str, json: bool = False) -> Source:
    return replace(call, key=f"{call.key}.{name}", json=json, kind="content")


def take_any(out: FrameContent, node: Object, at: Path, key: str, source: Source) -> None:
    """Claim a string or a structure as a whole piece."""
    out.take(node, at, key, source, whole=True)
    out.take_object(node, at, key, source)


def after_text(notice: str, text_sent: bool) -> str:
    return f"\n\n{notice}" if notice and text_sent else notice
