"""Finishing a reply's span scores once its text has ended."""

from collections.abc import Iterable, Iterator

from gateway.core.reply import Reply
from gateway.core.score import Score, Span
from gateway.engine.events import Work
from gateway.engine.scanning import Examiner
from gateway.engine.track import Track
from gateway.policy.policy import Rule
from gateway.scorers.base import ConfiguredScorer, Finding, SpanScorer


def said(examiner: Examiner) -> list[Track]:
    """What the model said, without copies and metadata."""
    return [
        t
        for t in examiner.tracks
        if t.received and not (t.source.extra or (t.source.kind == "echo"))
    ]


def unsaid(examiner: Examiner) -> list[Track]:
    """Texts beside the answer, such as a citation's title, that are no copy of it."""
    extras = [
        track
        for track in examiner.tracks
        if track.source.extra and track.received
        if not (
            (track.source.kind == "echo")
            or (track.source.kind == "history")
            or (track.source.kind == "spelling")
        )
    ]
    if not extras:
        return []
    copies = {track.text() for track in said(examiner)}
    distinct = {track.text(): track for track in extras}
    return [track for text, track in distinct.items() if text not in copies]


def conclude_spans(examiner: Examiner) -> Work[None]:
    """Run every span scorer that has not yet run, and enter their scores in the ledger."""
    examiner.end_all(cut_short=True)
    yield from examiner.catch_up()
    decision = examiner.decision
    for configured in examiner.applied:
        scores = [configured.stamp(score) for score in _span_scores(examiner, configured)]
        failed = any(score.scorer == configured.name and score.error for score in decision.scores)
        for rule in examiner.rules:
            if rule.scorer is configured and not failed:
                decision.values.setdefault(rule, 0.0)
        for score in scores:
            if score.spans:
                decision.scores.append(score)
            elif not failed:
                decision.record(
                    score, [rule for rule in examiner.rules if rule.scorer is configured]
                )


def _span_scores(examiner: Examiner, configured: ConfiguredScorer) -> Iterator[Score]:
    """One score per category and value, so that a weak span never hides under a strong score."""
    assert isinstance(configured.scorer, SpanScorer)
    amounts = configured.scorer.amounts
    groups: dict[tuple[str, float], list[Span]] = {}
    runs: dict[str, list[Span]] = {category: [] for category in sorted(amounts)}
    highest = dict.fromkeys(amounts, 0.0)
    for track in examiner.tracks:
        for watch in track.watches:
            if watch.configured is not configured:
                continue
            for (start, end, category, value), origin in sorted(watch.findings.items()):
                span = examiner.span(track, start, end, origin, hashed=category not in amounts)
                if category in amounts:
                    highest[category] = max(highest[category], value)
                    _extend(runs[category], span)
                else:
                    groups.setdefault((category, value), []).append(span)
    for category, spans in runs.items():
        reply = Reply(tuple(track.piece() for track in said(examiner)), examiner.conversation)
        metadata = configured.scorer.metadata(category, reply)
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
    fired = {rule for rule in examiner.decision.fired if rule.action != "log"}
    return sum(track.escaped(_matched(track, fired)) for track in said(examiner)) if fired else 0


def _matched(track: Track, fired: set[Rule]) -> Iterable[Finding]:
    for watch in track.watches:
        assert isinstance(watch.configured.scorer, SpanScorer)
        rules = [rule for rule in watch.rules if rule in fired]
        for finding, origin in watch.findings.items():
            # The opening of a leak counts too, though it scored low when it passed.
            value = 1 if finding.category in watch.configured.scorer.amounts else finding.value
            if any(
                rule.trigger.fires(finding.category, value) and origin not in rule.ignore_origins
                for rule in rules
            ):
                yield finding
