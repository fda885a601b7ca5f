"""One side of an exchange, from decoded text to a decision and edits.

This is the pipeline that requests, responses and offline scans share: pieces, then scanning and
following values, then deciding, then the deferred scorers. Each stage returns its results, and only
`Inspection` applies them. It knows nothing of HTTP or of any API format.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from gateway.core.conversation import Conversation
from gateway.core.limits import PastLimit
from gateway.core.score import Direction, Origin
from gateway.core.text import normalise
from gateway.core.work import Stop, TimeSlice, Work
from gateway.engine.cache import cache_of
from gateway.engine.decision import Decision, Ruling, on_findings, on_scores, on_unreadable
from gateway.engine.deferred import JOB_CHARS, DeferredScoring, Task, plan_tasks
from gateway.engine.events import ScoreRequest, Steps
from gateway.engine.following import Copies, ValueFollower, completions
from gateway.engine.history import ConversationHistory
from gateway.engine.learning import SaidText, read_values
from gateway.engine.media import Files
from gateway.engine.origins import Origins
from gateway.engine.pieces import PieceBuffer, PieceState, Search, content
from gateway.engine.scanning import Scan, ScannerState, SpanScanner, reads
from gateway.engine.scores import SpanBuilder
from gateway.engine.stand_ins import is_in_stand_in
from gateway.engine.tails import is_plain
from gateway.engine.text_memory import TextMemory
from gateway.policy.policy import Policy, Rule
from gateway.scorers.base import SLICE, ConfiguredScorer, Finding
from gateway.scorers.masking import EXCERPT_CHARS, SENSITIVE, Masker, occurrences
from gateway.scorers.running import group_spans
from gateway.scorers.values import FlaggedValues
from gateway.wire.content import End, Source, Text
from gateway.wire.long_strings import LONG

_FINDING_COST = 100
_CALL_COST = 50
_PIECE_COST = 10

type Place = tuple[PieceBuffer, int]
"""A piece, and the raw offset in it where a stretch of text starts."""


@dataclass(slots=True)
class ExchangeContext:
    """What both sides of an exchange are inspected under."""

    policy: Policy
    event_id: str
    hash_key: bytes = b""
    has_room: Callable[[], bool] = lambda: True
    """Says whether the exchange may stay in memory to wait for a scorer that only logs."""
    history: ConversationHistory = field(default_factory=ConversationHistory)
    values: FlaggedValues = field(init=False)
    """The values that rules act on wherever they recur."""
    sensitive: FlaggedValues = field(init=False)
    """Other values, which are only masked in the text that is kept."""

    def __post_init__(self) -> None:
        if self.hash_key and not self.policy.context.hash_key.value:
            self.policy.use_hash_key(self.hash_key)
        self.values = FlaggedValues(self.policy.limits.followed_values)
        self.sensitive = FlaggedValues(self.policy.limits.followed_values)

    def learn(self, rules: Sequence[Rule], texts: Iterable[SaidText]) -> Work[None]:
        """Take the values out of a request's texts, for these rules on replies and for masking."""
        for count, batch in enumerate(read_values(self.policy, rules, texts)):
            if count:
                yield Stop.PAUSE
            for configured, value, finding, fires in batch:
                (self.values if fires else self.sensitive).add(configured, value, finding)


class Inspection:
    """Owns the pieces of a request or a response, and the decision on them."""

    restores = False
    """Its edits put values back. They reach echoes of the request, and leave speech as it is."""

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
        self.origins = Origins(conversation.turns if direction == "response" else ())
        self._spans = SpanBuilder(self.origins, context.hash_key)
        self.values, self._sensitive = followed = context.values, context.sensitive
        self.fired_values: set[str] = set()
        """The normalised text of each span that a rule acted on."""
        self._follower = ValueFollower(self.values, rules)
        self._searches: set[object] = set()  # The full searches made, so that none is repeated.
        self._request_scorers = {rule.scorer for rule in context.policy.rules if rule.on_request}
        self._expected: list[tuple[str, ConfiguredScorer, Finding]] = []
        self._stand_ins = cache_of(context.policy).stand_in_categories
        self._keys, self._history = Counter[str](), context.history
        self.deferred = DeferredScoring(
            event_id=context.event_id,
            direction=direction,
            conversation=conversation,
            unread=unread,
            pieces=self.pieces,
            masker=Masker(context.policy.maskers, conversation, self.decision.flagged, followed),
            spans=self._spans,
            history=context.history,
            time_slice=self.time_slice,
            cache=cache_of(context.policy),
            has_room=context.has_room,
        )
        self._streamed: dict[str, PieceBuffer] = {}
        self._whole: dict[object, PieceBuffer] = {}
        self._slow_tasks: list[Task] | None = None  # Not yet started. None until `conclude`.

    def apply(self, ruling: Ruling) -> None:
        decision, replacements, flagged, to_pseudonymize = ruling
        if self.direction != "response":
            scores = [replace(score, direction=self.direction) for score in decision.scores]
            decision = replace(decision, scores=scores)
        self.decision.add(decision)
        for piece, own in replacements.items():
            piece.replace(own)
            self.edited_choices.add(piece.source.choice)
        for configured, piece, finding in to_pseudonymize:
            piece.to_pseudonymize.setdefault(finding, configured)
        for configured, piece, finding in flagged:
            is_amount = configured.span and finding.category in configured.span.amounts
            if not is_amount and piece.source.kind != "echo":
                self.fired_values.add(normalise(value := piece.text(finding.start, finding.end)))
                self.values.add(configured, value, finding)
                if configured in self._request_scorers:  # Its next request will hold the value.
                    self._history.is_first_sight(configured, value)

    # While text arrives.

    def expect(self, values: Mapping[str, tuple[ConfiguredScorer | None, Finding]]) -> None:
        """Name the values that were restored in the next frames, each whole in one stretch.

        A model chooses what touches a stand-in, so these count even in the middle of a word.
        """
        self.decision.flagged.update((value, f.category) for value, (_, f) in values.items())
        ruled = {rule.scorer for rule in self.rules}
        self._expected = [(v, own, f) for v, (own, f) in values.items() if own and own in ruled]

    def write(self, item: Text, last: bool = False) -> Work[Place]:
        """Scan a stretch of text. With `last`, its piece ends here. Raises `PastLimit`."""
        source, text = item.source, item.text
        if item.whole:
            if known := self._whole.get(identity := _identity(item)):
                return known, 0
            piece = self._whole[identity] = self._open(source, text)
        else:
            piece = self._streamed.get(source.key) or self._open(source)
            self._streamed[source.key] = piece
            if piece.ended and text:
                yield from self._resume(piece)
        self.characters += len(text)
        if self.characters > self._limits.reply_text:
            raise PastLimit("its text", self._limits, "reply_text")
        offset = piece.received
        for start in range(0, len(text), SLICE):
            final = (item.whole or last) and start + SLICE >= len(text)
            decoded, scans = self._scan(piece, raw := text[start : start + SLICE], final)
            if scans and self._needs_origins(piece):
                yield from self.origins.catch_up()
            self._take(piece, len(raw), decoded, scans, final)
            if self.time_slice.spend(0):
                yield Stop.PAUSE
        return piece, offset

    def extend(self, piece: PieceBuffer, text: str) -> None:
        """Scan a short stretch that `continues` this piece, and is within `reply_text`."""
        self.characters += len(text)
        self._feed(piece, text, False)

    def continues(self, item: Text) -> bool:
        """Whether this only adds to a piece that is open, or repeats one that is whole."""
        if self._expected:
            return False
        if item.whole:
            return _identity(item) in self._whole
        piece = self._streamed.get(item.source.key)
        return piece is not None and not (piece.ended or piece.held_scans)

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
                for state in piece.scanner.live:
                    yield from self._read(piece, state, state.base, piece.length, False)
            return None
        self.characters += size
        for piece, text, scans in results:
            piece.append(len(joined[piece]), text, False)
            self._decide(piece, scans)
            piece.settle()
        return places

    def end(self, end: End) -> None:
        """Close a piece, or pause it. A pause holds only a tail that is plainly a value's start."""
        piece = self._streamed.get(end.source.key)
        if piece is None or piece.state is PieceState.CLOSED:
            return
        if end.certain:
            self._feed(piece, "", True)
        elif piece.state is PieceState.OPEN and not piece.decoder.carry:  # Or it is mid-number.
            piece.scanned, piece.state = self._doubtful_from(piece), PieceState.PAUSED
            by_part = [state for state in piece.scanner.live if not state.joined]
            for scan in piece.scanner.feed(by_part, "", True):
                # A finding in a held tail may be only the start of a value. Blocking on it now
                # would leave the whole value unknown, and its earlier copies unmasked.
                if scan.findings and scan.state.guards and piece.scanned < piece.length:
                    piece.held_scans.append(scan)
                else:
                    self._decide(piece, [scan])
            piece.settle()

    def end_all(self, cut_short: bool = False) -> None:
        for piece in self.pieces:
            if piece.state is not PieceState.CLOSED:
                piece.cut_short = cut_short and (not piece.ended or self.has_doubtful_tail(piece))
                self._feed(piece, "", True)

    def has_doubtful_tail(self, piece: PieceBuffer) -> bool:
        """Whether the piece ends in what may be the start of a value, or of a tool call."""
        if piece.ended:
            return piece.scanned < piece.length
        return (
            piece.atomic or bool(piece.decoder.carry) or self._doubtful_from(piece) < piece.length
        )

    def piece_of(self, source: Source) -> PieceBuffer | None:
        """The piece that this source's deltas go to, if it has had any."""
        return self._streamed.get(source.key)

    def recognise(self, piece: PieceBuffer, configured: ConfiguredScorer, found: Finding) -> None:
        """Apply a scorer's rules to a value that it flagged in an earlier exchange."""
        piece.suspect = True
        if not piece.around(configured, found):
            rules = [rule for rule in self.rules if rule.scorer is configured]
            self._found(piece, configured, rules, [found])
            piece.settle()

    def mark_delivered(self) -> None:
        """Note that all of the text has reached its reader."""
        for piece in self.pieces:
            piece.released = piece.received

    def _open(self, source: Source, whole_text: str = "") -> PieceBuffer:
        if len(self.pieces) >= self._limits.pieces:
            raise PastLimit("its number of texts", self._limits, "pieces")
        self._keys[source.key] += 1
        if (count := self._keys[source.key]) > 1:  # A span names its piece by key.
            source = replace(source, key=f"{source.key}#{count}")
        if source.signed and self._hold_signed:
            source = replace(source, call=source.key)
        scanner = SpanScanner(source, self._rules_on(source), self.conversation, self.unread)
        if whole_text and self.direction == "request":
            scanner.memory = TextMemory(self.deferred.cache, whole_text, source.json)
        self.pieces.append(piece := PieceBuffer(source, scanner))
        for state in scanner.live:
            self._decide(piece, scanner.start(state))
        # Clients repair a tool call that was cut part-way into a valid, shorter one, and run it.
        piece.atomic = source.call is not None and any(
            rule.guards and (rule.action == "block" or source.signed)
            for state in scanner.guards
            if state.scanner is not None
            for rule in state.rules
        )
        return piece

    def _rules_on(self, source: Source) -> Sequence[Rule]:
        return self.rules

    def _feed(self, piece: PieceBuffer, raw: str, final: bool) -> None:
        text, scans = self._scan(piece, raw, final)
        self._take(piece, len(raw), text, scans, final)

    def _take(
        self, piece: PieceBuffer, raw_length: int, text: str, scans: list[Scan], final: bool
    ) -> None:
        piece.append(raw_length, text, final)
        if scans:
            self._decide(piece, scans)
        if self._expected:
            self._find_expected(piece, len(text))
        piece.settle()
        if piece.held_scans:
            self._decide(piece, piece.take_settled_scans())
            piece.settle()

    def _find_expected(self, piece: PieceBuffer, added: int) -> None:
        start = max(0, piece.length - added - max(len(value) for value, *_ in self._expected))
        text = piece.text(start)
        self.time_slice.effort += len(self._expected) * (1 + len(text) // 256)
        for value, configured, like in self._expected:
            for found in occurrences(text, value, like.category):
                finding = like._replace(start=start + found.start, end=start + found.end)
                rules = [r for r in self.rules if r.scorer is configured and reads(r, piece.source)]
                if rules and not piece.around(configured, finding):
                    self._found(piece, configured, rules, [finding])

    def _scan(self, piece: PieceBuffer, raw: str, final: bool) -> tuple[str, list[Scan]]:
        text, live = piece.decoder.feed(raw, final), piece.scanner.live
        self.time_slice.effort += len(text) + len(live) * (_CALL_COST + len(text))
        return text, piece.scanner.feed(live, text, final) if text or final else []

    def _doubtful_from(self, piece: PieceBuffer) -> int:
        """Where the piece's tail plainly starts a value. Its length, if it does not."""
        start = piece.length if is_plain(piece.text(piece.scanned)) else piece.scanned
        return min(start, self._follower.value_start(piece))

    def _resume(self, piece: PieceBuffer) -> Work[None]:
        """Start reading text that follows a piece's end: by itself, and joined to the rest."""
        joined = [state for state in piece.scanner.live if state.joined]
        if piece.state is PieceState.CLOSED or not joined:
            for state in joined or piece.scanner.add_joined():
                yield from self._read(piece, state, 0, piece.length, False)
        piece.state, piece.searched = PieceState.OPEN, Search()
        piece.seams.append(piece.length)
        for state in piece.scanner.live:
            if not state.joined:
                self._decide(piece, piece.scanner.start(state, piece.length))

    def _read(
        self, piece: PieceBuffer, state: ScannerState, base: int, end: int, final: bool
    ) -> Work[None]:
        """Start one scorer afresh, and give it the piece from `base` to `end`."""
        self._decide(piece, piece.scanner.start(state, base))
        for start in range(base, end, SLICE):
            text = piece.text(start, min(end, start + SLICE))
            scans = piece.scanner.feed([state], text, final and start + SLICE >= end)
            if scans and self._needs_origins(piece):
                yield from self.origins.catch_up()
            self._decide(piece, scans)
            if self.time_slice.spend(_CALL_COST + len(text)):
                yield Stop.PAUSE

    def _decide(self, piece: PieceBuffer, scans: list[Scan]) -> None:
        for scan in scans:
            state, findings, failure = scan
            piece.suspect |= scan.matters
            if failure:
                self.apply(on_scores(state.rules, [failure]))
            else:
                self._found(piece, state.configured, state.rules, findings)

    def _found(
        self,
        piece: PieceBuffer,
        configured: ConfiguredScorer,
        rules: Sequence[Rule],
        findings: Sequence[Finding],
    ) -> None:
        known = piece.findings.get(configured, ())
        if configured.scorer.allowed_digests:  # A copy of a value has not been past the scanner.
            allowed = configured.scorer.allows_digest_of
            findings = [f for f in findings if not allowed(piece.text(f.start, f.end))]
        if self._stand_ins:
            findings = [f for f in findings if not is_in_stand_in(piece.text, f, self._stand_ins)]
        if piece.source.kind == "history":
            piece.first_sights.update(self._first_sights(piece, configured, rules, findings))
        found = {f: self._origin(piece, configured, rules, f) for f in findings if f not in known}
        self.time_slice.effort += _FINDING_COST * len(findings)
        if not found:
            return
        piece.record(configured, found)
        self.apply(ruling := on_findings(rules, piece, found))
        for finding in found.keys() - {finding for *_, finding in ruling.flagged}:
            if finding.value >= SENSITIVE:
                self._sensitive.add(configured, piece.text(finding.start, finding.end), finding)

    def _first_sights(
        self,
        piece: PieceBuffer,
        configured: ConfiguredScorer,
        rules: Sequence[Rule],
        findings: Iterable[Finding],
    ) -> Iterator[Finding]:
        for finding in findings:
            fires = any(rule.trigger.fires(finding.category, finding.value) for rule in rules)
            if fires and self._history.is_first_sight(configured, piece.text(*finding[:2])):
                yield finding

    def _needs_origins(self, piece: PieceBuffer) -> bool:
        """Whether a finding's origin is likely to be looked up. In known history, few are."""
        memory = piece.scanner.memory
        return not (
            self.restores or (piece.source.kind == "history" and memory and memory.was_known)
        )

    def _origin(
        self,
        piece: PieceBuffer,
        configured: ConfiguredScorer,
        rules: Sequence[Rule],
        found: Finding,
    ) -> Origin:
        # A finding in history is not recorded, so its origin matters only to a rule that asks.
        recorded = piece.source.kind != "history" or piece.source.signed
        recorded |= found in piece.first_sights
        asked = recorded or any(rule.ignore_origins for rule in rules)
        if not asked or (configured.span and found.category in configured.span.amounts):
            return "system"
        origin = self.origins.of(piece.text(found.start, found.end))
        self.time_slice.effort += self.origins.effort
        return origin

    # Following values.

    def follows(self, piece: PieceBuffer) -> bool:
        """Whether `follow` could do anything for this piece."""
        if not self.values.count:
            return False
        guards = (state.configured for state in piece.scanner.guards)
        return self.values.overflowed or not self.values.indexes.keys().isdisjoint(guards)

    def follow(self, pieces: Iterable[PieceBuffer]) -> Work[None]:
        """Search text that is about to leave, and hold a tail that may be the start of a copy."""
        for piece in pieces:
            yield from self._take_copies(self._follower.before_release(piece))

    def follow_all(self, guards_only: bool = False) -> Work[None]:
        """Search every piece, once all are closed, for the values of the span scorers."""
        if not self.values.count:
            return
        for configured, value, finding in completions(self.pieces, self.fired_values):
            self.fired_values.add(normalise(value))
            self.values.add(configured, value, finding)
        ruled = (rule.scorer for rule in self.rules if rule.guards or not guards_only)
        for configured in dict.fromkeys(ruled):
            progress = (configured, self.values.count, self.characters)
            if configured.span and progress not in self._searches:
                self._searches.add(progress)
                yield from self._take_copies(self._follower.everywhere(configured, self.pieces))
        for piece in self.pieces:
            piece.searched = Search(self.values.count, piece.length, final=True)
            piece.settle()
            if self.time_slice.spend(_PIECE_COST):
                yield Stop.PAUSE

    def _take_copies(self, results: Iterable[Copies]) -> Work[list[tuple[PieceBuffer, Finding]]]:
        if self.values.overflowed and not self.decision.unscanned:
            reason = PastLimit("the number of flagged values", self._limits, "followed_values")
            self.apply(Ruling(on_unreadable(str(reason), self.rules)))
        copies = []
        for piece, configured, rules, findings, effort, searched in results:
            if findings:
                if self._needs_origins(piece):
                    yield from self.origins.catch_up()
                self._found(piece, configured, rules, findings)
                copies += [(piece, finding) for finding in findings]
            if findings or searched:
                piece.searched = searched or piece.searched
                piece.settle()
            if self.time_slice.spend(effort):
                yield Stop.PAUSE
        return copies

    # Once the text has ended.

    def conclude(self, refused: set[int]) -> Steps[None]:
        """Run the fast scorers, as far as that takes no waiting. A second call does nothing."""
        if self._slow_tasks is not None:
            return
        self.end_all(cut_short=True)
        for piece in self.pieces:
            if piece.length > LONG:
                yield from piece.consolidate()
            for state in piece.scanner.states:
                if piece.length and state not in piece.scanner.live:
                    parts = pairwise((0, *piece.seams, piece.length))
                    for start, end in dict.fromkeys([*parts, (0, piece.length)]):
                        yield from self._read(piece, state, start, end, True)
        yield from self.follow_all()
        self._score_spans()
        if self.characters > LONG:
            yield Stop.PAUSE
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
            yield from self._read_for_masking()
        if not decision.blocked:
            self._start_slow(guards, wait=True)
            yield from self.wait(lambda: decision.blocked or not any(t.guards for t in running))

    def finish(self, wait_for_slow: bool = False) -> Steps[None]:
        """Wait for the remaining fast scorers, and then make the slow scorers' jobs."""
        yield from self.wait()
        yield from self._read_for_masking()
        self._start_slow(self._slow_tasks or [], wait_for_slow)
        yield from self.wait()

    def wait(self, until: Callable[[], bool] = lambda: False) -> Steps[None]:
        """Keep the tasks going until none is left, or `until` holds."""
        deferred = self.deferred
        while deferred.running:
            for step in deferred.advance():
                if isinstance(step, Ruling):
                    yield from self._apply_late(step)
                else:
                    yield [step] if isinstance(step, ScoreRequest) else step
            if not deferred.running or until():
                return
            yield Stop.PAUSE if deferred.has_answers else Stop.INPUT

    def _apply_late(self, ruling: Ruling) -> Work[None]:
        """Apply a deferred scorer's ruling, and then its rules to the copies that it missed."""
        self.apply(ruling)
        for piece in ruling.replacements:
            piece.settle()
        for configured, piece, finding in ruling.flagged:
            origin = self.origins.of(piece.text(finding.start, finding.end))
            piece.record(configured, {finding: origin})
        scorers = {configured for configured, *_ in ruling.flagged}
        scorers |= {rule.scorer for rule in ruling.decision.highest}
        for configured in scorers & self.values.indexes.keys():
            copies = yield from self._take_copies(
                self._follower.everywhere(configured, self.pieces)
            )
            spans = [
                (copy, self._spans.span(piece, *copy[:2], piece.findings[configured][copy]))
                for piece, copy in copies
                if not piece.source.repeats_request
            ]
            self.apply(Ruling(Decision(scores=[configured.stamp(s) for s in group_spans(spans)])))

    def _read_for_masking(self) -> Work[None]:
        """Find values where no rule reads and no text is kept, since kept text may repeat them."""
        said, room = content(self.pieces), JOB_CHARS
        if len(said) > 1 or self.characters > EXCERPT_CHARS:
            for piece in (piece for piece in said if room > 0):
                yield from self.deferred.masker.read_text(piece.text(), room, piece.prior_scan())
                room -= piece.length

    def _start_slow(self, tasks: list[Task], wait: bool) -> None:
        for task in tasks:
            self.deferred.start(task, wait)
        self._slow_tasks = [task for task in self._slow_tasks or () if task not in tasks]

    def _score_spans(self) -> None:
        states = [state for piece in self.pieces for state in piece.scanner.states if state.started]
        states.sort(key=lambda state: not state.guards)
        finders = [configured for piece in self.pieces for configured in piece.findings]
        for configured in dict.fromkeys([*(state.configured for state in states), *finders]):
            rules = [rule for rule in self.rules if rule.scorer is configured]
            failed = any(s.scorer == configured.name and s.error for s in self.decision.scores)
            own = self._spans.scores(rules, self.pieces, self.conversation)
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
