"""One side of an exchange, from decoded text to a decision and edits.

This is the pipeline that requests, responses and offline scans share: pieces, then scanning, then
deciding, then the deferred scorers. Each stage returns values, and only `Inspection` applies them.
It knows nothing of HTTP or of any API format.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from gateway.core.conversation import Conversation
from gateway.core.limits import PastLimit
from gateway.core.score import Direction, Origin
from gateway.core.work import Stop, TimeSlice, Work
from gateway.engine.decision import Decision, Ruling, applies, on_findings, on_scores
from gateway.engine.deferred import DeferredScoring, Task, plan_tasks
from gateway.engine.events import ScoreRequest, Steps
from gateway.engine.media import Files
from gateway.engine.origins import Origins
from gateway.engine.pieces import PieceBuffer
from gateway.engine.scanning import Scan, ScannerState, SpanScanner
from gateway.engine.scores import SpanBuilder
from gateway.policy.policy import Policy, Rule
from gateway.scorers.base import SLICE, Finding
from gateway.scorers.masking import Masker
from gateway.wire.content import Source, Text

_FINDING_COST = 100
_CALL_COST = 50
_REOPEN_CONTEXT = 1024

type Place = tuple[PieceBuffer, int]
"""A piece, and the raw offset in it where a stretch of text starts."""


@dataclass(frozen=True, slots=True)
class ExchangeContext:
    """What both sides of an exchange are inspected under."""

    policy: Policy
    event_id: str
    hash_key: bytes = b""
    has_room: Callable[[], bool] = lambda: True
    """Says whether the exchange may stay in memory to wait for a scorer that only logs."""


class Inspection:
    """Owns the pieces of a request or a response, and the decision on them."""

    def __init__(
        self,
        context: ExchangeContext,
        direction: Direction,
        rules: Sequence[Rule],
        conversation: Conversation,
        unread: str | None = None,
        hold_signed: bool = False,
    ) -> None:
        """`unread` says why the request was not read. `hold_signed` keeps signed text whole."""
        self.direction, self.rules = direction, rules
        self.conversation, self.unread = conversation, unread
        self._limits, self._hold_signed = context.policy.limits, hold_signed
        self.decision = Decision()
        self.pieces: list[PieceBuffer] = []
        self.files = Files(rules, self._limits)
        self.tasks: list[Task] = []
        self.characters = 0
        self.edited_choices: set[int] = set()
        self.time_slice = TimeSlice()
        # In a request, only what stands before a text can be its origin, so they are added in turn.
        self.origins = Origins(conversation if direction == "response" else Conversation())
        self._spans = SpanBuilder(self.origins, context.hash_key)
        self.deferred = DeferredScoring(
            event_id=context.event_id,
            direction=direction,
            conversation=conversation,
            unread=unread,
            pieces=self.pieces,
            masker=Masker(context.policy.maskers, conversation, self.decision.flagged),
            spans=self._spans,
            time_slice=self.time_slice,
            has_room=context.has_room,
        )
        self._streamed: dict[str, PieceBuffer] = {}
        self._whole: dict[object, PieceBuffer] = {}
        self._slow_tasks: list[Task] | None = None  # Not yet started. None until `conclude`.

    def apply(self, ruling: Ruling) -> None:
        decision, replacements = ruling
        if self.direction != "response":
            scores = [replace(score, direction=self.direction) for score in decision.scores]
            decision = replace(decision, scores=scores)
        self.decision.add(decision)
        for piece, own in replacements.items():
            piece.replace(own)
            self.edited_choices.add(piece.source.choice)

    # While text arrives.

    def write(self, item: Text, last: bool = False) -> Work[Place]:
        """Scan a stretch of text. With `last`, its piece ends here. Raises `PastLimit`."""
        source, text = item.source, item.text
        if item.whole:
            if known := self._whole.get(identity := _identity(item)):
                return known, 0
            piece = self._whole[identity] = self._open(source)
        else:
            piece = self._streamed.get(source.key) or self._open(source)
            self._streamed[source.key] = piece
            if piece.ended and text:
                piece.reopen()  # Its tail is read again, so that a split value is still caught.
                yield from self._reread(piece, max(0, piece.length - _REOPEN_CONTEXT))
        self.characters += len(text)
        if self.characters > self._limits.reply_text:
            raise PastLimit("its text", self._limits, "reply_text")
        offset = piece.received
        for start in range(0, len(text), SLICE):
            final = (item.whole or last) and start + SLICE >= len(text)
            self._feed(piece, text[start : start + SLICE], final)
            if self.time_slice.spend(0):
                yield Stop.PAUSE
        return piece, offset

    def continues(self, item: Text) -> bool:
        """Whether this only adds to a piece that is open, or repeats one that is whole."""
        if item.whole:
            return _identity(item) in self._whole
        piece = self._streamed.get(item.source.key)
        return piece is not None and not piece.ended

    def write_together(self, items: Sequence[Text]) -> Work[list[Place] | None]:
        """Scan stretches that each `continues` a piece, with one call to a scanner for each piece.

        If that could make a rule act, it is undone and the result is None. The caller then writes
        them one by one, so that what leaves before a block does not depend on how bytes were cut.
        """
        places: list[Place] = []
        joined: dict[PieceBuffer, str] = {}
        for item in items:
            if item.whole:
                places.append((self._whole[_identity(item)], 0))
            else:
                before = joined.get(piece := self._streamed[item.source.key], "")
                places.append((piece, piece.received + len(before)))
                joined[piece] = before + item.text
        size = sum(map(len, joined.values()))
        if self.characters + size > self._limits.reply_text:
            return None
        undo = [(piece, piece.decoder.checkpoint()) for piece in joined]
        results = [(piece, *self._scan(piece, raw, False)) for piece, raw in joined.items()]
        if any(scan.matters for *_, scans in results for scan in scans):
            for piece, checkpoint in undo:
                piece.decoder.restore(checkpoint)
                yield from self._reread(piece)
            return None
        self.characters += size
        for piece, text, scans in results:
            piece.append(len(joined[piece]), text, False)
            self._decide(piece, scans)
            piece.settle()
        return places

    def end(self, source: Source) -> None:
        if not self.has_ended(source):
            self._feed(self._streamed[source.key], "", True)

    def end_all(self, cut_short: bool = False) -> None:
        for piece in self.pieces:
            if not piece.ended:
                piece.cut_short = cut_short
                self._feed(piece, "", True)

    def has_ended(self, source: Source) -> bool:
        piece = self._streamed.get(source.key)
        return piece is None or piece.ended

    def mark_delivered(self) -> None:
        """Note that all of the text has reached its reader."""
        for piece in self.pieces:
            piece.released = piece.received

    def _open(self, source: Source) -> PieceBuffer:
        if len(self.pieces) >= self._limits.pieces:
            raise PastLimit("its number of texts", self._limits, "pieces")
        if source.signed and self._hold_signed:
            source = replace(source, call=source.key)
        scanner = SpanScanner(source, self.rules, self.conversation, self.unread)
        self.pieces.append(piece := PieceBuffer(source, scanner))
        for state in scanner.guards:
            self._decide(piece, scanner.start(state))
        # Clients repair a tool call that was cut part-way into a valid, shorter one, and run it.
        piece.atomic = source.call is not None and any(
            rule.guards and (rule.action == "block" or source.signed)
            for state in scanner.guards
            if state.scanner is not None
            for rule in state.rules
        )
        return piece

    def _feed(self, piece: PieceBuffer, raw: str, final: bool) -> None:
        text, scans = self._scan(piece, raw, final)
        piece.append(len(raw), text, final)
        if scans:
            self._decide(piece, scans)
        piece.settle()

    def _scan(self, piece: PieceBuffer, raw: str, final: bool) -> tuple[str, list[Scan]]:
        text, guards = piece.decoder.feed(raw, final), piece.scanner.guards
        self.time_slice.effort += len(text) + len(guards) * (_CALL_COST + len(text))
        return text, piece.scanner.feed(guards, text, final) if text or final else []

    def _reread(self, piece: PieceBuffer, base: int | None = None) -> Work[None]:
        """Start the guarding scanners afresh, from `base` or from where each last started."""
        for state in piece.scanner.guards:
            yield from self._read(piece, state, state.base if base is None else base)

    def _read(self, piece: PieceBuffer, state: ScannerState, base: int) -> Work[None]:
        """Start one scorer afresh, and give it the piece from `base` on."""
        self._decide(piece, piece.scanner.start(state, base))
        for start in range(base, piece.length, SLICE):
            text, final = piece.text(start, start + SLICE), start + SLICE >= piece.length
            self._decide(piece, piece.scanner.feed([state], text, final and piece.ended))
            if self.time_slice.spend(_CALL_COST + len(text)):
                yield Stop.PAUSE

    def _decide(self, piece: PieceBuffer, scans: list[Scan]) -> None:
        for scan in scans:
            state, findings, failure = scan
            piece.suspect |= scan.matters
            self.time_slice.effort += _FINDING_COST * len(findings)
            if failure:
                self.apply(on_scores(state.rules, [failure]))
                continue
            found = {finding: self._origin(piece, state, finding) for finding in findings}
            self.apply(on_findings(state.rules, piece, found))
            if piece.source.repeats_request:  # A finding there is recorded only if it blocks.
                found = {
                    finding: origin
                    for finding, origin in found.items()
                    if piece.source.signed and any(applies(r, finding, origin) for r in state.rules)
                }
            if found:
                piece.findings.setdefault(state, {}).update(found)

    def _origin(self, piece: PieceBuffer, state: ScannerState, finding: Finding) -> Origin:
        source, scorer = piece.source, state.configured.span
        assert scorer
        # A finding in history is not recorded, so its origin matters only to a rule that asks.
        recorded = source.kind != "history" or source.signed
        asked = recorded or any(rule.ignore_origins for rule in state.rules)
        if finding.category in scorer.amounts or not asked:
            return "system"
        self.time_slice.effort += self.origins.size // 64
        return self.origins.of(piece.text(finding.start, finding.end))

    # Once the text has ended.

    def conclude(self, refused: set[int]) -> Steps[None]:
        """Run the fast scorers, as far as that takes no waiting. A second call does nothing."""
        if self._slow_tasks is not None:
            return
        self.end_all(cut_short=True)
        for piece in self.pieces:
            for state in piece.scanner.states:
                if piece.length and not state.guards:
                    yield from self._read(piece, state, 0)
        self._score_spans()
        files = self.files.distinct()
        self.tasks = plan_tasks(self.rules, self.pieces, files, refused, self.direction)
        self._slow_tasks = [task for task in self.tasks if task.configured.slow]
        for task in self.tasks:
            if task.files:
                self.apply(on_scores(task.rules, list(task.unread_files())))
            if not task.configured.slow:
                self.deferred.start(task)
        yield from self.wait(until=lambda: True)

    def await_guards(self) -> Steps[None]:
        """Wait for the verdicts that text is being held for, or for a block."""
        decision, running = self.decision, self.deferred.running
        if guards := [task for task in self._slow_tasks or () if task.guards]:
            yield from self.wait(until=lambda: decision.blocked)  # For what the jobs must mask.
        if not decision.blocked:
            self._start_slow(guards, wait=True)
            yield from self.wait(lambda: decision.blocked or not any(t.guards for t in running))

    def finish(self, wait_for_slow: bool = False) -> Steps[None]:
        """Wait for the remaining fast scorers, and then make the slow scorers' jobs."""
        yield from self.wait()
        self._start_slow(self._slow_tasks or [], wait_for_slow)
        yield from self.wait()

    def wait(self, until: Callable[[], bool] = lambda: False) -> Steps[None]:
        """Keep the tasks going until none is left, or `until` holds."""
        deferred = self.deferred
        while deferred.running:
            for step in deferred.advance():
                if isinstance(step, Ruling):
                    self.apply(step)
                    for piece in step.replacements:
                        piece.settle()
                else:
                    yield [step] if isinstance(step, ScoreRequest) else step
            if not deferred.running or until():
                return
            yield Stop.PAUSE if deferred.has_answers else Stop.INPUT

    def _start_slow(self, tasks: list[Task], wait: bool) -> None:
        for task in tasks:
            self.deferred.start(task, wait)
        self._slow_tasks = [task for task in self._slow_tasks or () if task not in tasks]

    def _score_spans(self) -> None:
        states = [state for piece in self.pieces for state in piece.scanner.states if state.started]
        states.sort(key=lambda state: not state.guards)
        for configured in dict.fromkeys(state.configured for state in states):
            rules = [rule for rule in self.rules if rule.scorer is configured]
            failed = any(s.scorer == configured.name and s.error for s in self.decision.scores)
            own = self._spans.scores(configured, self.pieces, self.conversation)
            # The rules were applied to each span as it was found, so they only note its absence.
            scores = [configured.stamp(score) for score in own if score.spans or not failed]
            highest = {} if failed else dict.fromkeys(rules, 0.0)
            self.apply(Ruling(Decision(scores=scores, highest=highest)))
            if at_zero := [rule for rule in rules if rule.trigger.threshold == 0]:
                clean = [score for score in scores if not score.spans]
                self.apply(Ruling(replace(on_scores(at_zero, clean).decision, scores=[])))


def _identity(item: Text) -> object:
    """Whole texts with one identity are scanned once.

    Streams repeat their metadata in every frame, and closing events repeat the answer. In a
    request, a text's place decides its origin, so each is scanned where it stands.
    """
    s = item.source
    key = s.key if s.kind in ("content", "history") else ""
    return key, s.channel, s.choice, s.tool, s.call, s.json, s.signed, s.kind, item.text
