"""Running a scorer of any kind on a finished reply. Scores come back stamped; nothing raises."""

import asyncio
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from gateway.core.conversation import Conversation
from gateway.core.reply import Channel, Media, Reply
from gateway.core.score import Score, Span
from gateway.core.work import run_to_end
from gateway.scorers.base import (
    SLICE,
    ConfiguredScorer,
    Finding,
    Scorer,
    SpanScorer,
    TextScorer,
)
from gateway.scorers.masking import Masker
from gateway.scorers.threads import in_thread

_LONG = 64 * 1024
"""Characters past which scanning a reply in one go would hold up the event loop."""


def takes(scorer: Scorer, media: Media, channel: Channel) -> bool:
    """A provider's transcript goes with its audio."""
    return media in scorer.accepts or (channel == "transcript" and "audio" in scorer.accepts)


def accepted(scorer: Scorer, reply: Reply) -> Reply | None:
    """The part of a reply that a scorer reads. None if it does not apply."""
    pieces = tuple(piece for piece in reply.pieces if takes(scorer, piece.media, piece.channel))
    if pieces and len(pieces) == len(reply.pieces):
        return reply
    if pieces or (reply.refused and "text" in scorer.accepts):
        return replace(reply, pieces=pieces)
    return None


def may_stall(configured: ConfiguredScorer, reply: Reply) -> bool:
    """Whether `run_fast` has to be kept off the event loop."""
    if configured.whole_text:
        return configured.whole_text.may_stall(reply)
    return sum(len(piece.text) for piece in reply.pieces) > _LONG


def run_fast(configured: ConfiguredScorer, reply: Reply) -> list[Score]:
    """A span or whole-text scorer, in this thread."""
    if configured.name in reply.known:
        return list(reply.known[configured.name])
    if (own := accepted(configured.scorer, reply)) is None:
        return []
    try:
        if configured.span:
            return [configured.stamp(score) for score in _span_scores(configured.span, own)]
        assert configured.whole_text
        return [configured.stamp(score) for score in configured.whole_text.score(own)]
    except Exception as error:
        return [configured.failure(error)]


async def run(
    configured: ConfiguredScorer, reply: Reply, maskers: Sequence[ConfiguredScorer] = ()
) -> list[Score]:
    """Any kind, without holding up the event loop.

    A wrapper whose text may be unmasked passes the policy's `maskers`, which then apply to a slow
    part that lacks `raw`.
    """
    scorer = configured.slow
    if configured.name in reply.known or not (scorer or may_stall(configured, reply)):
        return run_fast(configured, reply)
    if scorer is None:
        deadline = (configured.whole_text or TextScorer).deadline
        try:
            async with asyncio.timeout(deadline):
                return await in_thread(configured, lambda: run_fast(configured, reply))
        except TimeoutError:
            return [late(configured, deadline)]
    if (own := accepted(scorer, reply)) is None:
        return []
    try:
        if maskers and not scorer.raw:
            own = await in_thread(configured, partial(_masked, own, maskers))
        scores = scorer.early_verdict(own)
        return [
            configured.stamp(s) for s in (await scorer.score(own) if scores is None else scores)
        ]
    except Exception as error:
        return [configured.failure(error)]


def late(configured: ConfiguredScorer, seconds: float) -> Score:
    return configured.stamp(Score(value=None, error=f"the scorer gave no answer in {seconds:g} s"))


async def close_all(scorers: Iterable[ConfiguredScorer]) -> None:
    every = {inner.scorer for configured in scorers for inner in configured.with_parts()}
    await asyncio.gather(*(scorer.close() for scorer in every), return_exceptions=True)


def _masked(reply: Reply, maskers: Sequence[ConfiguredScorer]) -> Reply:
    masker = Masker(maskers, reply.conversation, reply.flagged)
    run_to_end(masker.read(reply))
    return run_to_end(masker.reply(reply, sys.maxsize))


def _find(scorer: SpanScorer, text: str, conversation: Conversation) -> list[Finding] | None:
    if (scanner := scorer.scanner(conversation)) is None:
        return None
    return [
        finding
        for start in range(0, len(text), SLICE)
        for finding in scanner.feed(text[start : start + SLICE], start + SLICE >= len(text))
    ]


def _span_scores(scorer: SpanScorer, reply: Reply) -> list[Score]:
    found: list[tuple[Finding, Span]] = []
    for piece in reply.pieces:
        if (findings := _find(scorer, piece.text, reply.conversation)) is None:
            return []
        found += [(finding, Span(finding.start, finding.end, piece.key)) for finding in findings]
    return group_spans(found) or [Score(value=0.0)]


def group_spans(found: Iterable[tuple[Finding, Span]]) -> list[Score]:
    """One score per category and value, so that a weak span never hides under a strong score."""
    groups: dict[tuple[str, float], list[Span]] = {}
    for finding, span in found:
        groups.setdefault((finding.category, finding.value), []).append(span)
    return [Score(category=c, value=v, spans=tuple(spans)) for (c, v), spans in groups.items()]
