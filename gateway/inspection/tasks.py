"""What each whole-text or slow scorer is to read, and what its scores do to the reply."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from gateway.core.reply import Reply
from gateway.core.score import Score, Span
from gateway.inspection.examiner import Examiner
from gateway.inspection.media import File
from gateway.inspection.scoring import said
from gateway.inspection.steps import Errand
from gateway.inspection.track import Track
from gateway.policy.policy import Rule
from gateway.scorers.base import Finding, Named, SpanScorer
from gateway.scorers.running import takes


@dataclass(slots=True, eq=False)
class Task:
    """A scorer, the pieces of one choice that it reads, and its rules."""

    examiner: Examiner
    named: Named
    tracks: tuple[Track, ...]
    files: tuple[File, ...]
    refused: bool
    rules: list[Rule]
    errand: Errand | None = None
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
                yield self.named.sign(Score(value=None, error=file.error))
            elif file.elsewhere:
                reason = f"the reply only names its {file.media}, and the gateway fetches nothing"
                yield self.named.sign(Score(value=None, rationale=reason))

    def locate(self, score: Score) -> Score:
        """Give its spans their origins, and have them masked in all that is kept."""
        if not score.spans:
            return score
        tracks = {track.source.key: track for track in self.tracks}
        spans = []
        for span in score.spans:
            if track := tracks.get(span.piece):
                track.flagged.append(_finding(span, score))
                origin = self.examiner.origins.of(track.text(span.start, span.end))
                spans.append(replace(span, origin=origin))
        return replace(score, spans=tuple(spans))

    def apply(self, score: Score) -> None:
        ledger = self.examiner.ledger
        ledger.record(score, self.rules if score.error else ())
        for rule in self.rules:
            spans = [span for span in score.spans if span.origin not in rule.ignore_origins]
            if not rule.trigger.fires(score.category, score.value) or (score.spans and not spans):
                continue
            ledger.fire(rule)
            if rule.action == "redact" and not spans:
                ledger.fire(rule, "block", f"{score.scorer} gave no span to redact, so it blocks")
            elif rule.action == "redact":
                self._redact(rule, score, spans)

    def _redact(self, rule: Rule, score: Score, spans: list[Span]) -> None:
        copies = [t for t in self.examiner.tracks if t.source.extra or t.source.echo]
        for track in self.tracks:
            if findings := [_finding(s, score) for s in spans if s.piece == track.source.key]:
                self._edit(rule, track, findings)
                text = track.text()
                for copy in copies:
                    if found := _in_copy(copy.text(), text, findings):
                        self._edit(rule, copy, found)

    def _edit(self, rule: Rule, track: Track, findings: list[Finding]) -> None:
        if track.source.signed:
            self.examiner.ledger.block_signed(rule)
        elif rule.enforced:
            track.redact_late(findings)
            self.examiner.redacted_choices.add(track.source.choice)


def tasks(examiner: Examiner, refused: set[int]) -> list[Task]:
    """Rules that give a scorer the same pieces share one task."""
    rules = [rule for rule in examiner.rules if not isinstance(rule.scorer.scorer, SpanScorer)]
    if not rules:
        return []
    choices: dict[int, list[Track | File]] = {choice: [] for choice in refused}
    pieces: list[Track | File] = [*said(examiner), *examiner.files.distinct()]
    for piece in pieces:
        choices.setdefault(piece.source.choice, []).append(piece)
    found: dict[object, Task] = {}
    for choice, own in sorted(choices.items()):
        for rule in rules:
            read = [piece for piece in own if _reads(rule, piece)]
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


def _finding(span: Span, score: Score) -> Finding:
    return Finding(span.start, span.end, score.category or score.scorer, score.value or 0)


def _in_copy(copy: str, original: str, findings: list[Finding]) -> list[Finding]:
    """The scorer does not read the copies that an API makes, so they are searched by value."""
    if copy == original:
        return findings
    found = []
    for value, finding in {original[f.start : f.end]: f for f in findings}.items():
        start = -1
        while value and (start := copy.find(value, start + 1)) >= 0:
            found.append(finding._replace(start=start, end=start + len(value)))
    return found
