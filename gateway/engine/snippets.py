"""The masked text around findings that an event's other text does not show."""

import re
from collections import deque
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
READ_CHARS = 1_000_000
"""The longest request, or reply, that is scanned for masking. A longer one gets no snippets."""
_QUOTED_WORDS = 4
# Thai, Lao, Myanmar, Khmer, kana and Han are written without spaces, so each letter is a word.
_UNSPACED = r"\u0e01-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff"
# The group is empty for an escape, such as a line break in a tool call's JSON.
_WORD = re.compile(rf"\\[nrt]|([{_UNSPACED}]|[^\W{_UNSPACED}]+)")
_WORDS_AT_ONCE = 2000

type _Phrase = tuple[str, ...]


def snippets(
    side: Inspection, flagged: Sequence[tuple[Span, str]], shown: Mapping[PieceBuffer, int]
) -> Work[list[Snippet]]:
    """Snippets for these spans, each given with its category.

    `shown` says how many characters of a piece the event already shows.
    """
    masker, prompt = side.deferred.masker, side.conversation.system
    # What marks a value can stand anywhere, so nothing is shown unless all can be read.
    if not flagged or sum(piece.length for piece in side.pieces) > READ_CHARS:
        return []
    if not (chosen := (yield from _choose(side.pieces, flagged, shown, prompt))):
        return []
    # Scorers that no rule uses on this side have not read it for values.
    for piece in side.pieces:
        yield from masker.read_text(piece.text(), piece.length)
        yield Stop.PAUSE
    quotes = yield from _quotes(chosen, prompt)
    made = []
    for piece, findings in chosen.items():
        text, prior = piece.text(), piece.prior_scan()
        windows = [(max(0, f.start - CONTEXT_CHARS), f.end + CONTEXT_CHARS) for f in findings]
        prior = prior._replace(findings=[*prior.findings, *findings, *quotes[piece]])
        masked = yield from masker.windows(text, len(text), prior, windows)
        made += [
            Snippet(side.direction, piece.source.key, finding.start, own)
            for finding, own in zip(findings, masked, strict=True)
        ]
    return made


def _choose(
    pieces: Sequence[PieceBuffer],
    flagged: Sequence[tuple[Span, str]],
    shown: Mapping[PieceBuffer, int],
    prompt: str,
) -> Work[dict[PieceBuffer, list[Finding]]]:
    """The first findings that neither the event's text nor an earlier snippet shows."""
    by_key = {piece.source.key: piece for piece in pieces}
    reach, chosen = dict(shown), dict[PieceBuffer, list[Finding]]()
    for span, category in sorted(flagged, key=lambda pair: pair[0].start):
        piece = by_key.get(span.piece)
        if piece is None or span.end <= reach.get(piece, 0):
            continue
        # Among a request's extras are its system prompt and its tool definitions.
        said = piece.source.kind in ("content", "history") and not piece.source.restates_prompt
        if not said or piece.text() in prompt:
            reach[piece] = piece.length
            yield Stop.PAUSE
            continue
        chosen.setdefault(piece, []).append(Finding(span.start, span.end, category, 1))
        reach[piece] = span.end + CONTEXT_CHARS
        if sum(map(len, chosen.values())) == MOST_SNIPPETS:
            break
    return chosen


def _quotes(
    chosen: Mapping[PieceBuffer, list[Finding]], prompt: str
) -> Work[dict[PieceBuffer, list[Finding]]]:
    """Runs of the prompt's words near the findings, which may be too short to count as a leak."""
    margin, nearby = 2 * CONTEXT_CHARS, dict[_Phrase, list[tuple[PieceBuffer, Finding]]]()
    for piece, findings in chosen.items():
        text = piece.text()
        for edge in (edge for found in findings for edge in (found.start, found.end)):
            for phrase, start, end in _phrases(text, max(0, edge - margin), edge + margin):
                quote = Finding(start, end, "system_prompt", 1)
                nearby.setdefault(phrase, []).append((piece, quote))
    quotes: dict[PieceBuffer, list[Finding]] = {piece: [] for piece in chosen}
    for count, (phrase, _, _) in enumerate(_phrases(prompt, 0, len(prompt)), 1):
        for piece, quote in nearby.pop(phrase, ()):
            quotes[piece].append(quote)
        if count % _WORDS_AT_ONCE == 0:
            yield Stop.PAUSE
    return quotes


def _phrases(text: str, start: int, end: int) -> Iterator[tuple[_Phrase, int, int]]:
    """Each run of `_QUOTED_WORDS` words in a stretch of text, with its start and end."""
    words, starts = deque[str](maxlen=_QUOTED_WORDS), deque[int](maxlen=_QUOTED_WORDS)
    for word in _WORD.finditer(text, start, end):
        if word[1]:
            words.append(word[1].casefold())
            starts.append(word.start())
            if len(words) == _QUOTED_WORDS:
                yield tuple(words), starts[0], word.end()
