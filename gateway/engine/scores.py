"""From findings to the scores that an event stores, with each span's origin and digest."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gateway.core.conversation import Conversation
from gateway.core.digests import digest_of
from gateway.core.reply import Reply
from gateway.core.score import Origin, Score, Span
from gateway.engine.decision import applies
from gateway.engine.origins import Origins
from gateway.engine.pieces import PieceBuffer, content
from gateway.policy.policy import Rule
from gateway.scorers.base import ConfiguredScorer, Finding
from gateway.scorers.running import group_spans

_DIGESTS = 1000
"""Spans on one side of an exchange that are given a digest."""


class SpanBuilder:
    """Makes the spans of one side of an exchange."""

    def __init__(self, origins: Origins, hash_key: bytes) -> None:
        self._origins, self._hash_key = origins, hash_key
        self._digests_left = _DIGESTS if hash_key else 0

    def span(self, piece: PieceBuffer, start: int, end: int, origin: Origin) -> Span:
        digest = None
        if self._digests_left:
            self._digests_left -= 1
            digest = digest_of(self._hash_key, piece.text(start, end))
        return Span(start, end, piece.source.key, origin, digest)

    def origin(self, piece: PieceBuffer, start: int, end: int) -> Origin:
        return self._origins.of(piece.text(start, end))

    def locate(self, score: Score, pieces: Sequence[PieceBuffer]) -> Score:
        """Give the spans of a whole-text scorer's score their origins and digests."""
        if not score.spans:
            return score
        by_key = {piece.source.key: piece for piece in pieces}
        spans = [
            self.span(piece, s.start, s.end, self.origin(piece, s.start, s.end))
            for s in score.spans
            if (piece := by_key.get(s.piece))
        ]
        return replace(score, spans=tuple(spans))

    def scores(
        self, rules: Sequence[Rule], pieces: list[PieceBuffer], conversation: Conversation
    ) -> list[Score]:
        """The scores of these rules' span scorer: one per amount, and per category and value."""
        configured = rules[0].scorer
        scorer = configured.span
        assert scorer
        runs: dict[str, list[Span]] = {category: [] for category in sorted(scorer.amounts)}
        highest = dict.fromkeys(runs, 0.0)
        others: list[tuple[Finding, Span]] = []
        for piece, finding, origin in _findings(configured, pieces, rules):
            start, end, category, value = finding
            if category in runs:
                highest[category] = max(highest[category], value)
                _extend(runs[category], Span(start, end, piece.source.key, origin))
            else:
                others.append((finding, self.span(piece, start, end, origin)))
        scores = []
        for category, spans in runs.items():
            reply = Reply(tuple(piece.as_piece() for piece in content(pieces)), conversation)
            figures = scorer.metadata(category, reply)
            scores.append(
                Score(category=category, value=highest[category], spans=(*spans,), metadata=figures)
            )
        return [*scores, *group_spans(others)] or [Score(value=0.0)]


def _findings(
    configured: ConfiguredScorer, pieces: list[PieceBuffer], rules: Sequence[Rule]
) -> Iterator[tuple[PieceBuffer, Finding, Origin]]:
    for piece in pieces:
        source = piece.source
        for finding, origin in sorted(piece.findings.get(configured, {}).items()):
            # What the app has sent before is recorded only if it is new or blocks.
            blocks = source.signed and any(applies(rule, finding, origin) for rule in rules)
            recorded = blocks or finding in piece.first_sights or not source.repeats_request
            if recorded and not _is_part(piece, configured, finding):
                yield piece, finding, origin


def _is_part(piece: PieceBuffer, configured: ConfiguredScorer, finding: Finding) -> bool:
    """Whether a finding is only as much of a value as had come when its piece was broken off."""
    return bool(piece.seams) and any(
        other != finding and other.category == finding.category and other.value >= finding.value
        for other in piece.around(configured, finding)
    )


def _extend(runs: list[Span], span: Span) -> None:
    if runs and runs[-1].piece == span.piece and span.start <= runs[-1].end:
        last = runs.pop()
        span = Span(last.start, max(last.end, span.end), span.piece, span.origin)
    runs.append(span)
