"""A response's inflated bytes in, the bytes that may leave out.

Every frame takes one route: it is read, its text is inspected, it waits in the hold-back, and it
leaves in its original bytes unless an edit touches it. Events that differ only in their text take
the same steps in a `TextRun`, at a fraction of the cost.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from gateway.core.limits import Limits, PastLimit, Unreadable
from gateway.core.work import Stop, Work
from gateway.engine.cumulative import CumulativeDeltas
from gateway.engine.decision import Ruling, on_unreadable
from gateway.engine.frames import Frame, FrameCodec
from gateway.engine.holdback import FRAME_OVERHEAD, HoldBack, Slot
from gateway.engine.inspection import Inspection
from gateway.engine.text_run import Repeat, TextRun
from gateway.wire.content import End, Text
from gateway.wire.formats.base import Format
from gateway.wire.framing.base import Framing, Message

_FRAME_COST = 200
_REPEAT_COST = 20
_BATCH_BYTES = 16 * 1024
_BATCH_CHARS = 4 * 1024
"""With `_BATCH_BYTES`, this bounds the work that a batch does without a pause."""
_BATCH_FRAME_BYTES = 2048
"""A larger frame is scanned by itself, in slices."""


class FrameFilter:
    """Takes the frames of one response through its inspection."""

    def __init__(
        self, api: Format, framing: Framing, inspection: Inspection, limits: Limits, is_error: bool
    ) -> None:
        self.api, self._framing, self._limits = api, framing, limits
        self._inspection, self._decision = inspection, inspection.decision
        self._codec = FrameCodec(api, framing, is_error)
        self._deltas = CumulativeDeltas(inspection)
        self._held = HoldBack(inspection.piece_of)
        self._run: TextRun | None = None
        """The newest frames, which wait behind those in `_held`."""
        self.holds_all = any(rule.holds_whole_text for rule in inspection.rules)
        """Nothing leaves before `release_all`."""
        self.end_arrived = False
        """The framing's end mark has arrived."""
        self._end_sent = False
        self._frames_sent = 0
        self._batches = True
        self._unscanned: deque[bytes] = deque()
        self._cleared: list[bytes] = []

    @property
    def is_holding(self) -> bool:
        return self._held.size > 0 or (self._run is not None and self._run.size > 0)

    @property
    def has_json(self) -> bool:
        """Whether any frame has held JSON."""
        return self._codec.has_json

    @property
    def edited(self) -> bool:
        return bool(self._inspection.edited_choices)

    @property
    def size(self) -> int:
        """The bytes that are kept for the response."""
        texts = 4 * self._inspection.characters + self._inspection.files.size
        waiting = self._held.size + (self._run.size if self._run else 0)
        return self._framing.pending + waiting + texts

    def feed(self, data: bytes) -> Work[None]:
        """Raises `Unreadable` when the rest of the response cannot be scanned."""
        too_large = None
        try:
            self._unscanned.extend(self._framing.split(data))
        except Unreadable as reason:
            too_large = reason
        if too_large or not self._codec.needs_next(self._unscanned):
            yield from self._take_all()
        if too_large and not self._decision.blocked:
            raise too_large

    def finish(self) -> Work[None]:
        """The input has ended properly. Raises `Unreadable`."""
        yield from self._take_all()
        self._end_run()
        if self._decision.blocked:
            return
        if (rest := self._framing.rest()) or not self._framing.streams:
            self._unscanned.append(rest)
            frame = yield from self._codec.read_last(rest)
            if self._inspection.time_slice.spend(len(rest) // 16):
                yield Stop.PAUSE
            yield from self._scan(frame)
        yield from self._end_pieces()

    def take_cleared(self) -> bytes:
        data = b"".join(self._cleared)
        self._cleared.clear()
        return data

    def take_unscanned(self) -> bytes:
        """The input that `feed` did not get to before it raised."""
        data = b"".join(self._unscanned) + self._framing.rest()
        self._unscanned.clear()
        return data

    def release_all(self) -> Work[None]:
        """Every verdict is in, or none will come."""
        self._end_run()
        self._inspection.end_all(cut_short=True)
        if not self._decision.blocked:
            self.holds_all = False
            yield from self._release()

    def ending(self, messages: Sequence[Message]) -> bytes:
        """The bytes that end the response early, after the frames that have been cleared."""
        return b"" if self._end_sent else self._framing.ending(messages, self._frames_sent)

    def _read_batches(self) -> Iterable[Sequence[Frame]]:
        """The frames up to the next run. Each batch is read only once the last has been scanned."""
        if len(self._unscanned) == 1:
            return [[self._codec.read(self._unscanned[0])]]
        groups = groupby(self._read_until_run(), self._continues)
        return (b for joins, own in groups for b in _batched(own, _BATCH_BYTES if joins else 0))

    def _read_until_run(self) -> Iterator[Frame]:
        codec = self._codec
        for number, raw in enumerate(list(self._unscanned)):
            if number and codec.template and codec.template.fits(raw):
                return
            yield codec.read(raw)

    def _continues(self, frame: Frame) -> bool:
        """Whether the frame only adds text to open pieces, so that it can be scanned in a batch."""
        special = frame.last or frame.unreadable or frame.attachments
        if special or not self._batches or len(frame.raw) > _BATCH_FRAME_BYTES:
            return False
        return not self._inspection.values.count and all(
            type(item) is Text
            and self._deltas.is_ordinary(item)
            and self._inspection.continues(item)
            for item in frame.items
        )

    def _take_all(self) -> Work[None]:
        while self._unscanned and not self._decision.blocked:
            if (run := self._open_run()) and (events := self._read_run(run)):
                yield from self._take_run(run, events)
                continue
            self._end_run()
            for batch in self._read_batches():
                yield from self._take(batch)
                if self._decision.blocked:
                    return

    def _open_run(self) -> TextRun | None:
        """The run that the next frame joins if it fits the template."""
        template, inspection = self._codec.template, self._inspection
        if template is None or not inspection.continues(template.item):
            return None
        if self._run is None and self._deltas.is_ordinary(template.item):
            piece = inspection.piece_of(template.item.source)
            self._run = TextRun(template, piece, self.api) if piece else None
        return self._run

    def _read_run(self, run: TextRun) -> list[Repeat]:
        """The next events of a run. Those that come near a limit are left to the long way."""
        limits, held = self._limits, self._held
        room = min(
            limits.reply_text - self._inspection.characters,
            limits.held_text - held.characters - run.characters,
            limits.held_bytes - held.size - run.size,
        )
        several = self._batches and len(self._unscanned) > 1
        batches = several and not self._inspection.follows(run.piece)
        return run.read(self._unscanned, room, _BATCH_CHARS if batches else 0)

    def _take_run(self, run: TextRun, events: list[Repeat]) -> Work[None]:
        inspection, decision = self._inspection, self._decision
        if len(events) == 1:
            inspection.extend(run.piece, events[0][1])
        else:
            joined = run.template.item._replace(text="".join([text for _, text, _ in events]))
            if (yield from inspection.write_together([joined])) is None:
                self._batches = False
                for event in events:
                    if not decision.blocked:
                        yield from self._take_run(run, [event])
                return
        for event in events:
            self._unscanned.popleft()
            run.add(event)
        if self._held.size and not decision.blocked:
            yield from self._release()
        if not (self._held.size or self.holds_all or decision.blocked):
            if inspection.follows(run.piece) and run.has_scanned_event():
                yield from inspection.follow([run.piece])
            if decision.blocked:
                return
            if (count := run.release(self._cleared)) is None:
                run.hand_over(self._held)
                yield from self._release()
            else:
                self._frames_sent += count
        if inspection.time_slice.spend(_REPEAT_COST * len(events)):
            yield Stop.PAUSE

    def _end_run(self) -> None:
        if self._run:
            self._run.hand_over(self._held)
            self._run = None

    def _take(self, frames: Sequence[Frame]) -> Work[None]:
        if len(frames) == 1:
            yield from self._scan(frames[0])
        elif not (self._batches and (yield from self._scan_together(frames))):
            self._batches = False  # Undoing a batch reads its pieces again, so it is done once.
            for frame in frames:
                if not self._decision.blocked:
                    yield from self._take([frame])
        if self._decision.blocked:
            return
        yield from self._release()
        if self._held.characters > self._limits.held_text:
            raise PastLimit("the text held back", self._limits, "held_text")
        if self._held.size > self._limits.held_bytes:
            raise PastLimit("what is held back", self._limits, "held_bytes")
        if self._inspection.time_slice.spend(_FRAME_COST * len(frames)):
            yield Stop.PAUSE

    def _scan_together(self, frames: Sequence[Frame]) -> Work[bool]:
        size = sum(len(frame.raw) + FRAME_OVERHEAD for frame in frames)
        room = self._limits.held_text - self._held.characters
        if size > min(room, self._limits.held_bytes - self._held.size):
            return False
        texts = [[item for item in frame.items if type(item) is Text] for frame in frames]
        places = yield from self._inspection.write_together([t for own in texts for t in own])
        if places is None:
            return False
        place = iter(places)
        for frame, own in zip(frames, texts, strict=True):
            self._hold(frame, [Slot(item, *next(place)) for item in own])
        return True

    def _scan(self, frame: Frame) -> Work[None]:
        inspection, items = self._inspection, frame.items
        slots: list[Slot] = []
        if frame.unreadable:  # If on_error lets this frame pass, later ones are still scanned.
            reason = f"the reply cannot be read: {frame.unreadable}"
            inspection.apply(Ruling(on_unreadable(reason, inspection.rules)))
        # A response that is not streamed has this frame alone, so each piece ends in it.
        lasts = {} if self._framing.streams else {i.source.key: i for i in items if type(i) is Text}
        try:
            for attachment in frame.attachments:
                inspection.files.add(attachment)
            # An echo of the request is masked only once something else has been, so it comes last.
            for item in sorted(items, key=_is_echo) if len(items) > 1 else items:
                if isinstance(item, End):
                    self._deltas.end(item)
                elif item.source.kind == "echo" and not (
                    inspection.edited_choices or inspection.restores
                ):
                    continue
                elif not (lasts or self._deltas.is_ordinary(item)):
                    yield from self._deltas.write(item, slots)
                else:
                    place = yield from inspection.write(item, lasts.get(item.source.key) is item)
                    slots.append(Slot(item, *place))
        finally:
            self._hold(frame, slots)
        if frame.last:
            self.end_arrived = True
            yield from self._end_pieces()

    def _hold(self, frame: Frame, slots: list[Slot]) -> None:
        self._unscanned.popleft()
        self._held.add(frame, slots)

    def _end_pieces(self) -> Work[None]:
        said_so = self.end_arrived or self.api.finished
        broken_off = self._framing.streams and (self.api.errored or not said_so)
        if broken_off:
            self._held.drop_doubtful(self._inspection.has_doubtful_tail)
        self._inspection.end_all(cut_short=broken_off or self._decision.blocked)
        yield from self._inspection.follow_all(guards_only=True)

    def _release(self) -> Work[None]:
        """Let frames go. Each is searched for values last, when the most values are known."""
        inspection = self._inspection
        while not self.holds_all and (group := self._held.next_group()):
            if inspection.values.count:
                yield from inspection.follow(self._held.pieces_in(group))
            if self._decision.blocked or not (group := self._held.release()):
                return
            for held in group:
                frame, edited = held.frame, inspection.edited_choices
                if edited and (changes := (yield from held.changes(edited, inspection.restores))):
                    frame = yield from self._codec.rewrite(frame, changes)
                self._send(frame)

    def _send(self, frame: Frame) -> None:
        if frame.summary:
            self.api.sent(frame.summary)
        self._end_sent |= frame.last
        self._cleared.append(frame.raw if self._frames_sent else self._framing.as_first(frame.raw))
        self._frames_sent += 1


def _batched(frames: Iterable[Frame], size: int) -> Iterator[list[Frame]]:
    """The frames in batches, each of which ends as soon as it has `size` bytes."""
    batch, room = [], size
    for frame in frames:
        batch.append(frame)
        if (room := room - len(frame.raw)) <= 0:
            yield batch
            batch, room = [], size
    if batch:
        yield batch


def _is_echo(item: Text | End) -> bool:
    return item.source.kind == "echo"
