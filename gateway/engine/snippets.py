"""The masked text around findings that an event's other text does not show."""

import re
from collections.abc import Iterator, Mapping, Sequence

from gateway.core.event import Snippet
from gateway.core.score import Span
from gateway.core.work import Stop, Work
from gateway.engine.inspection import Inspection
from gateway.engine.pieces import PieceBuffer
from gateway.scorers.base import Finding

MOST_SNIPPETS = 5
"""On each side of an exchange."""
CONTEXT_CHARS = 80
"""Characters shown before a finding, and after it."""
READ_CHARS = 500_000
"""Characters on each side that are scanned for masking. A finding past them gets no snippet."""
_QUOTED_WORDS = 4
_WORD = re.compile(r"\w+")


def snippets(
    side: Inspection, flagged: Sequence[tuple[Span, str]], shown: Mapping[PieceBuffer, int]
) -> Work[list[Snippet]]:
    """Snippets for these spans, each given with its category.

    `shown` says how many characters of a piece the event already shows.
    """
    masker, turns = side.deferred.masker, side.conversation.turns
    prompts = [turn.text for turn in turns if turn.role == "system"]
    chosen = _choose(side.pieces, flagged, shown, prompts)
    if not chosen:
        return []
    if side.direction == "request":
        # A request that was blocked has not been read for the values that its other turns hold.
        room = READ_CHARS
        for turn in (turn for turn in reversed(turns) if turn.role != "system" and room > 0):
            yield from masker.read_text(turn.text, room)
            room -= len(turn.text)
            yield Stop.PAUSE
    prompt = f" {' '.join(_WORD.findall(' '.join(prompts)[:READ_CHARS].casefold()))} "
    made, room = [], READ_CHARS
    for piece, findings in chosen.items():
        text, prior = piece.text(), piece.prior_scan()
        findings = [finding for finding in findings if finding.end <= room]
        windows = [(max(0, f.start - CONTEXT_CHARS), f.end + CONTEXT_CHARS) for f in findings]
        if not windows:
            continue
        quotes = [quote for found in findings for quote in _quotes(text, found, prompt)]
        prior = prior._replace(findings=[*prior.findings, *findings, *quotes])
        masked = yield from masker.windows(text, room, prior, windows)
        room -= len(text)
        made += [
            Snippet(side.direction, piece.source.key, finding.start, own)
            for finding, own in zip(findings, masked, strict=True)
        ]
    return made


def _choose(
    pieces: Sequence[PieceBuffer],
    flagged: Sequence[tuple[Span, str]],
    shown: Mapping[PieceBuffer, int],
    prompts: Sequence[str],
) -> dict[PieceBuffer, list[Finding]]:
    """The first findings that neither the event's text nor an earlier snippet shows."""
    by_key = {piece.source.key: piece for piece in pieces}
    reach, chosen = dict(shown), dict[PieceBuffer, list[Finding]]()
    for span, category in sorted(flagged, key=lambda pair: pair[0].start):
        piece = by_key.get(span.piece)
        if piece is None or span.end <= reach.get(piece, 0):
            continue
        # Among a request's extras are its system prompt and its tool definitions.
        said = piece.source.kind in ("content", "history") and not piece.source.restates_prompt
        if not said or any(piece.text() in prompt for prompt in prompts):
            reach[piece] = piece.length
            continue
        chosen.setdefault(piece, []).append(Finding(span.start, span.end, category, 1))
        reach[piece] = span.end + CONTEXT_CHARS
        if sum(map(len, chosen.values())) == MOST_SNIPPETS:
            break
    return chosen


def _quotes(text: str, finding: Finding, prompt: str) -> Iterator[Finding]:
    """Runs of the prompt's words near a finding, which may be too short to count as a leak."""
    margin = 2 * CONTEXT_CHARS
    for edge in (finding.start, finding.end):
        words = list(_WORD.finditer(text, max(0, edge - margin), edge + margin))
        for first in range(len(words) - _QUOTED_WORDS + 1):
            run = words[first : first + _QUOTED_WORDS]
            if f" {' '.join(word[0] for word in run).casefold()} " in prompt:
                yield Finding(run[0].start(), run[-1].end(), "system_prompt", 1)
