"""What each whole-text or slow scorer is to read, and what its scores do to the reply."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from gateway.core.reply import Reply
from gateway.core.score import Direction, Score
from gateway.engine.events import ScoreRequest
from gateway.engine.masking import occurrences
from gateway.engine.media import File
from gateway.engine.scanning import Examiner
from gateway.engine.scoring import said, unsaid
from gateway.engine.track import Track
from gateway.policy.policy import Rule
from gateway.scorers.base import ConfiguredScorer, Finding, SpanScorer
from gateway.scorers.running import takes


@dataclass(slots=True, eq=False)
class Task:
    """A scorer, the pieces of one choice that it reads, and its rules."""

    examiner: Examiner
    configured: ConfiguredScorer
    tracks: tuple[Track, ...]
    files: tuple[File, ...]
    refused: bool
    rules: list[Rule]
    errand: ScoreRequest | None = None
    """What it is waiting for."""

    @property
    def guards(self) -> bool:
        return any(rule.guards for rule in self.rules)

    def reply(self) -> Reply:
        media = (file.piece() for file in self.files if not (file.error or file.elsewhere))
        pieces = (*(track.piece() for track in self.tracks), *media)
        return Reply(pieces, self.examiner.conversation, self.refused)

    def unread_files(self) -> Iterator[Score]:
        for file in self.files:
            if file.error:
                yield self.configured.stamp(Score(value=None, error=file.error))
            elif file.elsewhere:
                reason = f"the reply only names its {file.media}, and the gateway fetches nothing"
                yield self.configured.stamp(Score(value=None, rationale=reason))

    def locate(self, score: Score) -> Score:
        """Give its spans their origins and digests."""
        if not score.spans:
            return score
        tracks = {track.source.key: track for track in self.tracks}
        spans = []
        for span in score.spans:
            if track := tracks.get(span.piece):
                origin = self.examiner.origins.of(track.text(span.start, span.end))
                spans.append(self.examiner.span(track, span.start, span.end, origin))
        return replace(score, spans=tuple(spans))

    def apply(self, scores: Sequence[Score]) -> None:
        decision = self.examiner.decision
        for score in scores:
            decision.record(score, self.rules if score.error else ())
        for rule in self.rules:
            found: dict[str, list[Finding]] = {}
            for score in scores:
                spans = [span for span in score.spans if span.origin not in rule.ignore_origins]
                value = 0.0 if score.spans and not spans else score.least
                if not decision.weigh(rule, score.category, value, span=bool(spans)):
                    continue
                decision.fire(rule)
                if rule.action == "redact" and not spans:
                    decision.fire(rule, "block", f"{score.scorer} gave no span, so it blocks")
                for span in spans if rule.action == "redact" else ():
                    category = score.category or score.scorer
                    found.setdefault(span.piece, []).append(
                        Finding(span.start, span.end, category, 1)
                    )
            self._redact(rule, found)

    def _redact(self, rule: Rule, found: dict[str, list[Finding]]) -> None:
        for track in self.tracks:
            if findings := found.get(track.source.key):
                self._edit(rule, track, findings)
                text = track.text()
                for copy in self.examiner.tracks:
                    is_copy = copy.source.extra or (copy.source.kind == "echo")
                    if is_copy and (copied := _in_copy(copy.text(), text, findings)):
                        self._edit(rule, copy, copied)

    def _edit(self, rule: Rule, track: Track, findings: list[Finding]) -> None:
        if track.source.signed:
            self.examiner.decision.block_signed(rule)
        elif rule.enforced:
            track.redact_late(findings)
            self.examiner.redacted_choices.add(track.source.choice)


def tasks(examiner: Examiner, refused: set[int], direction: Direction) -> list[Task]:
    """Rules that give a scorer the same pieces share one task."""
    rules = [rule for rule in examiner.rules if not isinstance(rule.scorer.scorer, SpanScorer)]
    if not rules:
        return []
    choices: dict[int, list[Track | File]] = {choice: [] for choice in refused}
    pieces: list[Track | File] = [*said(examiner), *examiner.files.distinct()]
    for piece in pieces:
        choices.setdefault(piece.source.choice, []).append(piece)
    # A span scorer reads these under a rule of its own, so it does as a part too.
    beside = unsaid(examiner) if direction == "response" and any(map(_wraps_spans, rules)) else []
    found: dict[object, Task] = {}
    for choice, own in sorted(choices.items()):
        for rule in rules:
            more = [t for t in beside if t.source.choice == choice and _wraps_spans(rule)]
            read = [piece for piece in own if _reads(rule, piece)]
            read += [track for track in more if _reads(rule, track)]
            if read or (choice in refused and "text" in rule.scorer.scorer.accepts):
                tracks = tuple(piece for piece in read if isinstance(piece, Track))
                files = tuple(piece for piece in read if isinstance(piece, File))
                task = Task(examiner, rule.scorer, tracks, files, choice in refused, [])
                found.setdefault((rule.scorer, choice, *read), task).rules.append(rule)
    return list(found.values())


def _reads(rule: Rule, piece: Track | File) -> bool:
    source, media = piece.source, piece.media if isinstance(piece, File) else "text"
    covered = rule.covers(source.channel, source.tool)
    return covered and takes(rule.scorer.scorer, media, source.channel)


def _wraps_spans(rule: Rule) -> bool:
    return any(isinstance(part.scorer, SpanScorer) for part in rule.scorer.with_parts())


def _in_copy(copy: str, original: str, findings: list[Finding]) -> list[Finding]:
    """The scorer does not read the copies that an API makes, so they are searched by value."""
    if copy == original:
        return findings
    values = {original[found.start : found.end]: found.category for found in findings}
    return [found for value, kind in values.items() for found in occurrences(copy, value, kind)]
