"""A reply's decoded bytes in, the bytes that may leave out."""

from gateway.core.limits import Limits, PastLimit, Unreadable
from gateway.engine.events import Stop, Work
from gateway.engine.holdback import FRAME_OVERHEAD, Frame, HoldBack, Slot, apply, changes
from gateway.engine.scanning import Examiner
from gateway.wire.content import End, FrameContent, Source, Text
from gateway.wire.formats.base import Format
from gateway.wire.framing.base import Framing, Message
from gateway.wire.framing.sse import Sse
from gateway.wire.template import EventTemplate

_ASIDE = Source("comment", kind="extra")
_ERROR = Source("error", json=True, kind="extra")
_FRAME_COST = 200
_is_echo = lambda item: item.source.kind == "echo"  # noqa: E731


class FrameFilter:
    def __init__(
        self, api: Format, framing: Framing, examiner: Examiner, limits: Limits, is_error: bool
    ) -> None:
        self.api = api
        self.framing = framing
        self.out: list[bytes] = []
        """Bytes cleared to leave. The caller takes them."""
        self.ended = False
        """The framing's end mark has arrived."""
        self.end_sent = False
        self.frames_sent = 0
        self._examiner = examiner
        self._decision = examiner.decision
        self._limits = limits
        self._is_error = is_error
        self._stencil: EventTemplate | None = None
        self._stencilled = api.repeatable and type(framing) is Sse
        whole_text = any(rule.holds_whole_text for rule in examiner.rules)
        self.held = HoldBack(examiner, hold_all=whole_text)

    def feed(self, data: bytes) -> Work[None]:
        """Raises `Unreadable` when the rest of the reply cannot be scanned."""
        for raw in self.framing.split(data):
            if not self._take_like_the_last(raw):
                yield from self._take(raw)
            if self._decision.blocked:
                return
            self.release()
            if self.held.characters > self._limits.held_text:
                raise PastLimit("the text held back", self._limits, "held_text")
            if self.held.size > self._limits.held_bytes:
                raise PastLimit("what is held back", self._limits, "held_bytes")
            if self._examiner.spend(_FRAME_COST):
                yield Stop.PAUSE

    def express(self, data: bytes) -> bool:
        """As `feed`, for data that is one event like the last. False, with nothing done, if not."""
        held, limits, size = self.held, self._limits, len(data)
        fits = (
            not self.framing.pending
            and size <= limits.frame_bytes
            and held.characters + size <= limits.held_text
            and held.size + size + FRAME_OVERHEAD <= limits.held_bytes
            and self._take_like_the_last(data)
        )
        if fits and not self._decision.blocked:
            self.release()
        return fits

    def finish(self) -> Work[None]:
        """The input has ended properly."""
        if (rest := self.framing.rest()) or not self.framing.streams:
            yield from self._take(rest)
        self._end_pieces()

    def _end_pieces(self) -> None:
        said_so = self.ended or self.api.finished
        if self.framing.streams and (self.api.errored or not said_so):
            self.held.drop_doubtful()
            self._examiner.end_all(cut_short=True)
        else:
            self._examiner.end_all(cut_short=self._decision.blocked)

    def release(self) -> None:
        for frame in self.held.release():
            raw, summary = frame.raw, frame.summary
            redacted = self._examiner.redacted_choices
            if redacted and (found := changes(frame, redacted)):
                message = self.framing.decode(raw)
                apply(message, found)
                raw, summary = self.framing.rewrite(raw, message), self._summarise(message)
            if summary:
                self.api.sent(summary)
            self.end_sent |= frame.last
            self.out.append(raw if self.frames_sent else self.framing.as_first(raw))
            self.frames_sent += 1

    def release_all(self) -> None:
        """Every verdict is in, or none will come."""
        self._examiner.end_all(cut_short=True)
        if not self._decision.blocked:
            self.held.hold_all = False
            self.release()

    def _take_like_the_last(self, raw: bytes) -> bool:
        if (stencil := self._stencil) is None or not (text := stencil.read(raw)):
            return False
        source, _, path, restore, _ = stencil.item
        if (placed := self._examiner.extend(source, text)) is None:
            return False
        slot = Slot(Text(source, text, path, restore), *placed)
        self.held.add(Frame(raw, [slot], [], stencil.summary))
        return True

    def _take(self, raw: bytes) -> Work[None]:
        frame, reading = Frame(raw, [], []), FrameContent()
        self._stencil = None
        try:
            self._read(frame, reading)
            # Only with LF alone does an event's end not depend on what follows it.
            if self._stencilled and raw.endswith(b"\n\n") and not self.ended:
                padded = "obfuscation" in self.api.opaque
                self._stencil = EventTemplate.cut(raw, reading, frame.summary, padded)
        except Unreadable as reason:
            # If on_error lets this frame pass, the frames after it are still scanned.
            self._decision.unreadable(f"the reply cannot be read: {reason}", self._examiner.rules)
            frame, reading = Frame(raw, [], []), FrameContent()
        frame.derived = reading.derived
        try:
            for attachment in reading.attachments:
                self._examiner.files.add(attachment)
            items = sorted(reading.items, key=_is_echo)
            # A reply that is not streamed has this frame alone.
            lasts = (
                {} if self.framing.streams else {i.source.key: i for i in items if type(i) is Text}
            )
            for item in items:
                if isinstance(item, End):
                    self._examiner.end(item.source)
                elif item.source.kind != "echo" or self._examiner.redacted_choices:
                    placed = yield from self._examiner.write(
                        item, lasts.get(item.source.key) is item
                    )
                    frame.slots.append(Slot(item, *placed))
        finally:
            self.held.add(frame)
        if frame.last:
            self.ended = True
            self._end_pieces()

    def _read(self, frame: Frame, reading: FrameContent) -> None:
        message = self.framing.decode(frame.raw)
        frame.last = message.last
        if message.aside:
            reading.items.append(Text(_ASIDE, message.aside, (), whole=True))
        if message.data is None:
            return
        if self._is_error:
            reading.items.append(Text(_ERROR, message.data[0], (0,), whole=True))
            return
        frame.summary = self._summarise(message)
        if type(message.data) is dict:
            self.api.read(message.data, message.event, reading)
        reading.sweep(message.data, (), self.api.opaque)

    def _summarise(self, message: Message) -> object:
        if self.framing.streams and type(message.data) is dict:
            return self.api.summarise(message.data, message.event)
        return None
