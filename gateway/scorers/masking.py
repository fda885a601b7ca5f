"""Hiding flagged values in text that is about to be stored or queued, whatever the rules say."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, repeat
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from gateway.core.conversation import Conversation, Turn
from gateway.core.reply import Reply
from gateway.core.score import Score
from gateway.core.text import hide, well_formed
from gateway.core.work import Stop, Work, run_to_end
from gateway.scorers.base import SLICE, Abstain, ConfiguredScorer, Finding, Scanner

WITHHELD = "[withheld: it could not be masked]"

NOTE_CHARS = 2000
"""Characters kept of a rationale, an error or a string in metadata."""
LABEL_CHARS = 200
_MOST_FLAGGED = 200
"""Values to search a text for in one go."""
_OVERRUN = 512
"""Read this far past a cut: a run of the prompt is reported only some words after it starts."""


class PriorScan(NamedTuple):
    """What is already known of a text, so that masking need not scan it again."""

    findings: Sequence[Finding] = ()
    read_by: Sequence[str] = ()
    """The fingerprints of the scorers that have read all of it."""
    cut_short: bool = False
    """The text is incomplete, so it loses the tail that might have become a match."""


_UNSCANNED = PriorScan()


class Masker:
    """Hides what the policy's span scorers find, and the values that other scorers flagged."""

    def __init__(
        self,
        scorers: Sequence[ConfiguredScorer],
        conversation: Conversation | None = None,
        flagged: dict[str, str] | None = None,
    ) -> None:
        self._scorers = scorers
        self._conversation = conversation or Conversation()
        self.flagged = {} if flagged is None else flagged
        """Values to hide wherever they stand, each with its category."""

    def mask(self, text: str) -> str:
        return run_to_end(self.masking(well_formed(text), len(text)))

    def label(self, text: str) -> str:
        """A name or path from a request, made fit to store."""
        return run_to_end(self.masking(well_formed(text), LABEL_CHARS))

    def learn(self, scores: Iterable[Score], reply: Reply) -> None:
        """From now on, hide the values that these scores flagged in the reply."""
        self.flagged |= flagged_in(scores, reply)

    def score(self, score: Score) -> Score:
        """Mask a score's rationale, error and metadata, which can quote the reply."""

        def clean(value: Any) -> Any:
            if isinstance(value, str):
                if len(self.flagged) > _MOST_FLAGGED:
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

    def reply(self, reply: Reply, limit: int, scans: Sequence[PriorScan] = ()) -> Work[Reply]:
        """What a slow scorer may see: `limit` characters of a reply, and the last user turn."""
        pieces, room = [], limit
        for piece, prior in zip(reply.pieces, chain(scans, repeat(_UNSCANNED)), strict=False):
            if room > 0 or piece.media != "text":
                text = yield from self.masking(piece.text, max(room, 0), prior)
                pieces.append(replace(piece, text=text, tool=piece.tool and self.label(piece.tool)))
            room -= len(piece.text)
        question = yield from self.masking(reply.conversation.last_user, limit)
        conversation = Conversation((Turn("user", question),) if question else ())
        return replace(reply, pieces=tuple(pieces), conversation=conversation, flagged={})

    def masking(self, text: str, limit: int, prior: PriorScan = _UNSCANNED) -> Work[str]:
        """The first `limit` characters, masked. A value that the limit splits is still hidden."""
        findings = list(prior.findings)
        keep = min(limit, len(text))
        for count, (value, category) in enumerate(list(self.flagged.items()), 1):
            findings += occurrences(text[: keep + len(value)], value, category)
            if count % _MOST_FLAGGED == 0:
                yield Stop.PAUSE
        for configured in self._scorers:
            if configured.fingerprint in prior.read_by:
                continue
            assert configured.span
            try:
                if scanner := configured.span.scanner(self._conversation):
                    findings += yield from _scan(scanner, text, limit, not prior.cut_short)
                    keep = min(keep, scanner.settled)
            except Abstain:
                continue
            except Exception:
                return WITHHELD
        return hide(text, findings, keep) + ("…" if keep < len(text) else "")


def flagged_in(scores: Iterable[Score], reply: Reply) -> dict[str, str]:
    """The text of each of the scores' spans, with its category."""
    texts = {piece.key: piece.text for piece in reply.pieces}
    return {
        value: score.category or score.scorer
        for score in scores
        for span in score.spans
        if (value := texts.get(span.piece, "")[span.start : span.end])
    }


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
