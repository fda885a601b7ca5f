"""Hiding flagged values in text that is about to be stored or queued, whatever the rules say."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from pydantic_core import to_jsonable_python

from gateway.core.conversation import Conversation
from gateway.core.reply import Reply
from gateway.core.score import Score
from gateway.core.text import hide, well_formed
from gateway.engine.events import Stop, Work, run_to_end
from gateway.engine.learnt import Learnt
from gateway.engine.scanning import SLICE
from gateway.engine.track import Track
from gateway.scorers.base import Abstain, ConfiguredScorer, Finding, Scanner, SpanScorer

WITHHELD = "[withheld: it could not be masked]"

NOTE_CHARS = 2000
"""Characters kept of a rationale, an error or a string in metadata."""
_LABEL_CHARS = 200
_MOST_LEARNT = 200
"""Values to search a text for in one go."""
_OVERRUN = 512
"""Read this far past a cut: a run of the prompt is reported only some words after it starts."""


class Masker:
    def __init__(
        self,
        scorers: Sequence[ConfiguredScorer],
        conversation: Conversation | None = None,
        learnt: Learnt | None = None,
    ) -> None:
        self._scorers = scorers
        self._conversation = conversation or Conversation()
        self.learnt = learnt or Learnt()

    def mask(self, text: str) -> str:
        return run_to_end(self.masking(well_formed(text), len(text)))

    def label(self, text: str) -> str:
        """A name or path from a request, made fit to store."""
        return run_to_end(self.masking(well_formed(text), _LABEL_CHARS))

    def learn(self, scores: Iterable[Score], reply: Reply) -> None:
        """What a whole-text scorer flagged in one place is from now on hidden in every other."""
        texts = {piece.key: piece.text for piece in reply.pieces}
        for score in scores:
            for span in score.spans:
                if value := texts.get(span.piece, "")[span.start : span.end]:
                    self.learnt.values[value] = score.category or score.scorer

    def score(self, score: Score) -> Score:
        """A scorer's own words can quote the reply."""

        def clean(value: Any) -> Any:
            if isinstance(value, str):
                if len(self.learnt.values) > _MOST_LEARNT:
                    return WITHHELD
                return run_to_end(self.masking(well_formed(value), NOTE_CHARS))
            if isinstance(value, dict):
                return {clean(key): clean(item) for key, item in value.items()}
            if isinstance(value, list):
                return [clean(item) for item in value]
            # A card number can be given as a number.
            if type(value) is int and abs(value) >= 10**6 and clean(str(value)) != str(value):
                return clean(str(value))
            return value

        return replace(
            score,
            rationale=clean(score.rationale),
            error=clean(score.error),
            metadata=clean(to_jsonable_python(score.metadata, fallback=str)),
        )

    def masking_track(self, track: Track, limit: int) -> Work[str]:
        """Mask a piece, reusing the spans that were found in it."""
        done = [watch for watch in track.watches if watch.complete]
        known = [finding for watch in track.watches for finding in watch.findings]
        skip = () if track.cut_short else [watch.configured.fingerprint for watch in done]
        return self.masking(track.text(), limit, known, skip, complete=not track.cut_short)

    def masking(
        self,
        text: str,
        limit: int,
        known: Iterable[Finding] = (),
        skip: Sequence[str] = (),
        complete: bool = True,
    ) -> Work[str]:
        """The first `limit` characters, masked. A value that the limit splits is still hidden.

        Text that is not `complete` loses the tail that might have become a match.
        """
        findings = list(known)
        keep = min(limit, len(text))
        for count, (value, category) in enumerate(list(self.learnt.values.items()), 1):
            findings += occurrences(text[: keep + len(value)], value, category)
            if count % _MOST_LEARNT == 0:
                yield Stop.PAUSE
        for configured in self._scorers:
            if configured.fingerprint in skip:
                continue
            assert isinstance(configured.scorer, SpanScorer)
            try:
                if scanner := configured.scorer.scanner(self._conversation):
                    findings += yield from _scan(scanner, text, limit, complete)
                    keep = min(keep, scanner.settled)
            except Abstain:
                continue
            except Exception:
                return WITHHELD
        return hide(text, findings, keep) + ("…" if keep < len(text) else "")


def occurrences(text: str, value: str, category: str) -> Iterator[Finding]:
    start = -1
    while value and (start := text.find(value, start + 1)) >= 0:
        yield Finding(start, start + len(value), category, 1)


def _scan(scanner: Scanner, text: str, limit: int, complete: bool) -> Work[list[Finding]]:
    findings: list[Finding] = []
    needed = limit + _OVERRUN
    step = min(needed, SLICE)
    for start in range(0, len(text), step):
        if start:
            yield Stop.PAUSE
        findings += scanner.feed(text[start : start + step], complete and start + step >= len(text))
        if start + step >= needed and scanner.settled >= limit:
            break
    return findings
