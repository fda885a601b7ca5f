"""Runs span scorers over pieces as they arrive, and applies the rules to what they find.

It knows nothing of HTTP or of any API format. Only scorers that guard a piece run as its text
arrives. The rest catch up at the end, in large slices, which costs far less per character.
"""

import hmac
from collections.abc import Sequence
from dataclasses import replace

from gateway.core.conversation import Conversation
from gateway.core.limits import Limits, PastLimit
from gateway.core.score import Origin, Score, Span
from gateway.core.text import normalise
from gateway.engine.decision import Decision
from gateway.engine.events import Stop, Work
from gateway.engine.media import Files
from gateway.engine.origins import Origins
from gateway.engine.track import Track, Watch
from gateway.policy.policy import Rule
from gateway.scorers.base import ConfiguredScorer, Finding, Scanner, SpanScorer
from gateway.wire.content import Source, Text

SLICE = 8 * 1024
"""Characters given to a scanner at once."""
_TURN = 32 * 1024
"""Characters scanned before other exchanges get a turn."""
_FINDING_COST = 100
_CALL_COST = 50
_REOPEN_CONTEXT = 1024
_DIGESTS = 1000


class Examiner:
    def __init__(
        self,
        rules: Sequence[Rule],
        conversation: Conversation,
        limits: Limits,
        decision: Decision,
        unread_request: str | None = None,
        origins: Origins | None = None,
        hold_signed: bool = False,
        hash_key: bytes = b"",
    ) -> None:
        self.rules = rules
        self.conversation = conversation
        self.decision = decision
        self.unread_request = unread_request
        self.tracks: list[Track] = []
        self.files = Files(rules, limits)
        self.characters = 0
        self.applied: dict[ConfiguredScorer, None] = {}
        """Span scorers that read at least one piece without failing to start."""
        self.redacted_choices: set[int] = set()
        self._limits = limits
        self._hold_signed = hold_signed
        self._hash_key = hash_key
        self._digests_left = _DIGESTS
        self.origins = origins or Origins(conversation)
        self._by_key: dict[str, Track] = {}
        self._wholes: dict[tuple[Source, str], Track] = {}
        self._effort = 0

    def write(self, item: Text, last: bool = False) -> Work[tuple[Track, int]]:
        """Scan a stretch. Returns its track, and the raw offset in it where the stretch starts.

        With `last`, the piece ends here, and no scanner need work out what it would have to hold.
        """
        source, text = item.source, item.text
        if item.whole:
            # Streams repeat their metadata in every frame, and closing events repeat the answer.
            # In a request, a text's place decides its origin, so it is scanned where it stands.
            shared = source.extra and source.kind != "history"
            identity = (replace(source, key="") if shared else source, text)
            if known := self._wholes.get(identity):
                return known, 0
            track = self._wholes[identity] = self._open(source)
        else:
            track = self._by_key.get(source.key) or self._open(source)
            self._by_key[source.key] = track
            if track.ended and text:
                self._reopen(track)
        self.characters += len(text)
        if self.characters > self._limits.reply_text:
            raise PastLimit("its text", self._limits, "reply_text")
        offset = track.received
        for start in range(0, len(text), SLICE):
            self._feed(
                track,
                text[start : start + SLICE],
                (item.whole or last) and start + SLICE >= len(text),
            )
            if self.spend(0):
                yield Stop.PAUSE
        return track, offset

    def extend(self, source: Source, text: str) -> tuple[Track, int] | None:
        """As `write`, for a short stretch of an open piece. None, with nothing done, otherwise."""
        track = self._by_key.get(source.key)
        if track is None or track.ended or self.characters + len(text) > self._limits.reply_text:
            return None
        self.characters += len(text)
        offset = track.received
        self._feed(track, text, False)
        return track, offset

    def end(self, source: Source) -> None:
        track = self._by_key.get(source.key)
        if track is not None and not track.ended:
            self._feed(track, "", True)

    def end_all(self, cut_short: bool = False) -> None:
        for track in self.tracks:
            if not track.ended:
                track.cut_short = cut_short
                self._feed(track, "", True)

    def has_ended(self, source: Source) -> bool:
        track = self._by_key.get(source.key)
        return track is None or track.ended

    def catch_up(self) -> Work[None]:
        """Run the span scorers that nothing had to wait for. Every track must have ended."""
        for track in self.tracks:
            length = track.decoder.length
            for watch in track.watches:
                if watch.guards or not length:
                    continue
                watch.scanner = self._scanner(watch)
                for start in range(0, length, SLICE):
                    text = track.text(start, start + SLICE)
                    self._scan(track, watch, text, start + SLICE >= length)
                    if self.spend(0):
                        yield Stop.PAUSE

    def span(self, track: Track, start: int, end: int, origin: Origin, hashed: bool = True) -> Span:
        digest = None
        if hashed and self._hash_key and self._digests_left:
            self._digests_left -= 1
            value = track.text(start, end)
            digest = hmac.digest(self._hash_key, (normalise(value) or value).encode(), "sha256")
        return Span(start, end, track.source.key, origin, digest[:8].hex() if digest else None)

    def spend(self, effort: int) -> bool:
        """Count work done, in characters' worth. True when it is time to pause."""
        self._effort += effort
        if self._effort < _TURN:
            return False
        self._effort = 0
        return True

    def rested(self) -> None:
        self._effort = 0

    def _open(self, source: Source) -> Track:
        if len(self.tracks) >= self._limits.pieces:
            raise PastLimit("its number of texts", self._limits, "pieces")
        rules = [
            rule
            for rule in self.rules
            if rule.covers(source.channel, source.tool)
            or ((source.kind == "spelling") and rule.guards)
        ]
        if (source.kind == "history") or (source.kind == "echo"):
            rules = [rule for rule in rules if rule.guards]
        if source.kind == "echo":
            rules = [rule for rule in rules if not rule.scorer.scorer.reads_prompt]
        by_scorer: dict[ConfiguredScorer, list[Rule]] = {}
        for rule in rules:
            if isinstance(rule.scorer.scorer, SpanScorer):
                by_scorer.setdefault(rule.scorer, []).append(rule)
        watches = [
            Watch(configured, tuple(own), any(rule.guards for rule in own))
            for configured, own in by_scorer.items()
        ]
        for watch in watches:
            if watch.guards:
                watch.scanner = self._scanner(watch)
        if source.signed and self._hold_signed:
            source = replace(source, call=source.key)
        # Clients repair a tool call that was cut part-way into a valid, shorter one, and run it.
        atomic = source.call is not None and any(
            rule.guards and (rule.action == "block" or source.signed)
            for watch in watches
            if watch.scanner is not None
            for rule in watch.rules
        )
        self.tracks.append(track := Track(source, watches, atomic))
        return track

    def _reopen(self, track: Track) -> None:
        """Text after a piece's end: reread its tail, so that a split value is still caught."""
        track.reopen()
        base = max(0, track.decoder.length - _REOPEN_CONTEXT)
        for watch in track.guards:
            watch.scanner, watch.base, watch.complete = self._scanner(watch), base, False
            self._scan(track, watch, track.text(base), False)

    def _scanner(self, watch: Watch) -> Scanner | None:
        configured = watch.configured
        assert isinstance(configured.scorer, SpanScorer)
        if self.unread_request and configured.scorer.reads_prompt:
            self.decision.record(
                configured.stamp(Score(value=None, error=self.unread_request)), watch.rules
            )
            return None
        try:
            scanner = configured.scorer.scanner(self.conversation)
        except Exception as error:
            self.decision.record(configured.failure(error), watch.rules)
        else:
            watch.complete = scanner is None
            if scanner is not None:
                self.applied[configured] = None
            return scanner
        return None

    def _feed(self, track: Track, raw: str, final: bool) -> None:
        text = track.append(raw, final)
        self._effort += len(text)
        if text or final:
            for watch in track.guards:
                self._scan(track, watch, text, final)
        track.settle()

    def _scan(self, track: Track, watch: Watch, text: str, final: bool) -> None:
        if watch.scanner is None:
            return
        try:
            findings = watch.scanner.feed(text, final)
        except Exception as error:
            watch.scanner = None
            self.decision.record(watch.configured.failure(error), watch.rules)
            return
        self._effort += _CALL_COST + len(text) + _FINDING_COST * len(findings)
        for finding in findings:
            if base := watch.base:
                finding = finding._replace(start=finding.start + base, end=finding.end + base)
            self._found(track, watch, finding)
        if final:
            watch.scanner, watch.complete = None, True

    def _found(self, track: Track, watch: Watch, finding: Finding) -> None:
        assert isinstance(watch.configured.scorer, SpanScorer)
        source = track.source
        origin: Origin = "system"
        # A hit in history is not recorded, so its origin matters only to a rule that asks.
        unasked = (
            (source.kind == "history")
            and not source.signed
            and not any(r.ignore_origins for r in watch.rules)
        )
        if finding.category not in watch.configured.scorer.amounts and not unasked:
            origin = self.origins.of(track.text(finding.start, finding.end))
            self._effort += self.origins.size // 64
        if not ((source.kind == "history") or (source.kind == "echo")):
            watch.findings[finding] = origin
        for rule in watch.rules:
            fires = rule.trigger.fires(finding.category, finding.value)
            track.hit |= fires and rule.guards
            if origin in rule.ignore_origins:
                continue
            silent = (
                (source.kind == "history")
                or (source.kind == "echo")
                or not rule.covers(source.channel, source.tool)
            )
            if not silent:
                self.decision.weigh(rule, finding.category, finding.value, span=True)
            if not fires:
                continue
            redacts = silent or rule.action == "redact"
            if redacts and source.signed:
                watch.findings[finding] = origin
                self.decision.block_signed(rule)
                continue
            if source.kind == "history":
                self.decision.mask_history()
            elif not silent:
                self.decision.fire(rule)
            if redacts and rule.enforced:
                track.redact(finding)
                self.redacted_choices.add(source.choice)
