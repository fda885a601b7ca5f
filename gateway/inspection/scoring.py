"""Finishing a reply's scores once its text has ended."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gateway.core.reply import Reply
from gateway.core.score import Score, Span
from gateway.inspection.examiner import Examiner
from gateway.inspection.steps import Stop, Work
from gateway.inspection.track import Track
from gateway.policy.policy import Rule
from gateway.scorers.base import Abstain, Finding, Named, SpanScorer, TextScorer


@dataclass(slots=True)
class Task:
    """A whole-text or slow scorer, one choice's pieces that it is to read, and its rules."""

    named: Named
    tracks: tuple[Track, ...]
    refused: bool
    rules: list[Rule]

    def reply(self, examiner: Examiner) -> Reply:
        pieces = tuple(track.piece() for track in self.tracks)
        return Reply(pieces, examiner.conversation, self.refused)


def tasks(examiner: Examiner, kind: type, refused: set[int]) -> list[Task]:
    """Rules that give a scorer the same text share one task."""
    rules = [rule for rule in examiner.rules if isinstance(rule.scorer.scorer, kind)]
    if not rules:
        return []
    choices: dict[int, list[Track]] = {choice: [] for choice in refused}
    for track in said(examiner):
        choices.setdefault(track.source.choice, []).append(track)
    found: dict[tuple[Named, int, tuple[Track, ...]], Task] = {}
    for choice, own in sorted(choices.items()):
        for rule in rules:
            tracks = tuple(t for t in own if rule.covers(t.source.channel, t.source.tool))
            if tracks or choice in refused:
                task = Task(rule.scorer, tracks, choice in refused, [])
                found.setdefault((rule.scorer, choice, tracks), task).rules.append(rule)
    return list(found.values())


def said(examiner: Examiner) -> list[Track]:
    """What the model said, without copies and metadata."""
    return [t for t in examiner.tracks if t.received and not (t.source.extra or t.source.echo)]


def conclude(examiner: Examiner, refused: set[int]) -> Work[None]:
    """Run every fast scorer that has not yet run, and enter all scores in the ledger."""
    examiner.end_all(cut_short=True)
    yield from examiner.catch_up()
    ledger = examiner.ledger
    for named in examiner.applied:
        scores = [named.sign(score) for score in _span_scores(examiner, named)]
        failed = any(score.scorer == named.name and score.error for score in ledger.scores)
        for score in scores:
            if score.spans:
                ledger.scores.append(score)
            elif not failed:
                ledger.record(score, [rule for rule in examiner.rules if rule.scorer is named])
    for task in tasks(examiner, TextScorer, refused):
        reply = task.reply(examiner)
        for score in _text_scores(task.named, reply):
            ledger.record(score, task.rules)
        if examiner.spend(sum(len(piece.text) for piece in reply.pieces)):
            yield Stop.PAUSE


def _text_scores(named: Named, reply: Reply) -> list[Score]:
    assert isinstance(named.scorer, TextScorer)
    try:
        return [named.sign(score) for score in named.scorer.score(reply)]
    except Abstain as reason:
        return [named.sign(Score(value=None, rationale=str(reason)))]
    except Exception as error:
        return [named.failure(error)]


def _span_scores(examiner: Examiner, named: Named) -> Iterator[Score]:
    """One score per category and value, so that a weak span never hides under a strong score."""
    assert isinstance(named.scorer, SpanScorer)
    amounts = named.scorer.amounts
    groups: dict[tuple[str, float], list[Span]] = {}
    runs: dict[str, list[Span]] = {category: [] for category in sorted(amounts)}
    highest = dict.fromkeys(amounts, 0.0)
    for track in examiner.tracks:
        for watch in track.watches:
            if watch.named is not named:
                continue
            for (start, end, category, value), origin in sorted(watch.findings.items()):
                span = Span(start, end, track.source.key, origin)
                if category in amounts:
                    highest[category] = max(highest[category], value)
                    _extend(runs[category], span)
                else:
                    groups.setdefault((category, value), []).append(span)
    for category, spans in runs.items():
        reply = Reply(tuple(track.piece() for track in said(examiner)), examiner.conversation)
        metadata = named.scorer.metadata(category, reply)
        yield Score(
            category=category, value=highest[category], spans=tuple(spans), metadata=metadata
        )
    for (category, value), spans in groups.items():
        yield Score(category=category, value=value, spans=tuple(spans))
    if not (groups or runs):
        yield Score(value=0.0)


def _extend(runs: list[Span], span: Span) -> None:
    if runs and runs[-1].piece == span.piece and span.start <= runs[-1].end:
        last = runs.pop()
        span = Span(last.start, max(last.end, span.end), span.piece, span.origin)
    runs.append(span)


def escaped_chars(examiner: Examiner) -> int:
    """Characters that a `redact` or `block` rule matched, and that left all the same."""
    fired = {rule for rule in examiner.ledger.fired if rule.action != "log"}
    return sum(track.escaped(_matched(track, fired)) for track in said(examiner)) if fired else 0


def _matched(track: Track, fired: set[Rule]) -> Iterable[Finding]:
    for watch in track.watches:
        assert isinstance(watch.named.scorer, SpanScorer)
        rules = [rule for rule in watch.rules if rule in fired]
        for finding, origin in watch.findings.items():
            # The opening of a leak counts too, though it scored low when it passed.
            value = 1 if finding.category in watch.named.scorer.amounts else finding.value
            if any(
                rule.trigger.fires(finding.category, value) and origin not in rule.ignore_origins
                for rule in rules
            ):
                yield finding
