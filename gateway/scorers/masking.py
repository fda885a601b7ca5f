"""Hiding flagged values in text that is about to be stored or queued, whatever the rules say."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise, repeat
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from gateway.core.conversation import Conversation, Turn
from gateway.core.limits import Limits
from gateway.core.reply import Reply
from gateway.core.score import Score
from gateway.core.text import hide, well_formed
from gateway.core.work import Stop, Work, run_to_end
from gateway.scorers.base import SLICE, Abstain, ConfiguredScorer, Finding, Scanner
from gateway.scorers.values import LONGEST, FlaggedValues

WITHHELD = "[withheld: it could not be masked]"

SENSITIVE = 0.5
"""From this score on, a value is masked wherever it recurs, even if it fired no rule."""

EXCERPT_CHARS = 1000
NOTE_CHARS = 2000
"""Characters kept of a rationale, an error or a string in metadata."""
LABEL_CHARS = 200
_DEFAULT_LIMITS = Limits()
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
    seams: Sequence[int] = ()
    """The offsets at which the text was broken off and resumed."""


_UNSCANNED = PriorScan()


class Masker:
    """Hides what the policy's span scorers find, and the values that other scorers flagged."""

    def __init__(
        self,
        scorers: Sequence[ConfiguredScorer],
        conversation: Conversation | None = None,
        flagged: dict[str, str] | None = None,
        followed: Sequence[FlaggedValues] = (),
    ) -> None:
        """`followed` has the values known so far. Masking adds those that it finds to the last."""
        self._followed = followed or [FlaggedValues(_DEFAULT_LIMITS.followed_values)]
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

    def read(self, reply: Reply) -> Work[None]:
        """From now on, hide the values that an unmasked reply and its request hold."""
        turns = (turn.text for turn in reply.conversation.turns if turn.role != "system")
        for text in (*turns, *(piece.text for piece in reply.pieces)):
            yield from self.read_text(text, len(text))

    def read_text(self, text: str, limit: int, prior: PriorScan = _UNSCANNED) -> Work[None]:
        """From now on, hide the values in a text's first `limit` characters."""
        no_values = [c.fingerprint for c in self._scorers if c.scorer.reads_prompt]
        yield from self._find(text, limit, prior._replace(read_by=[*prior.read_by, *no_values]))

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
        kept = reply.first(limit).pieces
        said = [piece.text for piece in reply.pieces if piece.media == "text"]
        *texts, question = yield from self.texts(said, limit, scans, reply.conversation.last_user)
        masked = iter(texts)
        pieces = tuple(
            replace(
                piece,
                text=next(masked) if piece.media == "text" else "",
                tool=piece.tool and self.label(piece.tool),
            )
            for piece in kept
        )
        conversation = Conversation((Turn("user", question),) if question else ())
        return replace(reply, pieces=pieces, conversation=conversation, flagged={})

    def texts(
        self,
        texts: Sequence[str],
        limit: int,
        scans: Sequence[PriorScan],
        *others: str,
        gap: int = 0,
    ) -> Work[list[str]]:
        """Mask the first `limit` characters of the texts together, and then of each of `others`.

        All are scanned before any is masked, so that a value found in one is hidden in the rest.
        `gap` is what the caller will put between two texts, which counts towards the limit.
        """
        parts, room = [], limit
        for text, prior in zip(texts, chain(scans, repeat(_UNSCANNED)), strict=False):
            if room > 0:
                parts.append((text, room, prior))
            room -= len(text) + gap
        parts += [(text, limit, _UNSCANNED) for text in others]
        found, masked = [], []
        for part in parts:
            found.append((yield from self._find(*part)))
        for (text, _, prior), scanned in zip(parts, found, strict=True):
            masked.append((yield from self._hide(text, prior, *scanned)) if scanned else WITHHELD)
        return masked

    def masking(self, text: str, limit: int, prior: PriorScan = _UNSCANNED) -> Work[str]:
        """The first `limit` characters, masked. A value that the limit splits is still hidden."""
        scanned = yield from self._find(text, limit, prior)
        return (yield from self._hide(text, prior, *scanned)) if scanned else WITHHELD

    def windows(
        self, text: str, limit: int, prior: PriorScan, places: Sequence[tuple[int, int]]
    ) -> Work[list[str]]:
        """These stretches of a text's first `limit` characters, masked.

        The text is scanned from its start, since what marks a value can stand far from it.
        """
        scanned = yield from self._find(text, limit, prior)
        if not (found := scanned and (yield from self._with_copies(text, prior, *scanned))):
            return [WITHHELD] * len(places)
        findings, keep = found
        masked = []
        for start, end in places:
            end = max(start, min(end, keep))
            inside = [
                f._replace(start=max(0, f.start - start), end=f.end - start)
                for f in findings
                if f.end > start and f.start < end
            ]
            shown = hide(text[start:end], inside, end - start)
            masked.append(("…" if start else "") + shown + ("…" if end < len(text) else ""))
        return masked

    def _find(
        self, text: str, limit: int, prior: PriorScan
    ) -> Work[tuple[list[Finding], int] | None]:
        """What the scorers find, and how much of the text can be kept. None if a scorer fails."""
        findings, keep = list(prior.findings), min(limit, len(text))
        # Text that was broken off is read whole, and also part by part.
        parts = [part for part in pairwise((0, *prior.seams, len(text))) if part[0] < limit]
        for configured in self._scorers:
            if configured.fingerprint in prior.read_by:
                continue
            assert configured.span
            for start, end in dict.fromkeys([(0, len(text)), *parts]):
                try:
                    if configured.span.reads_prompt:
                        yield from configured.span.prepare(self._conversation)
                    if not (scanner := configured.span.scanner(self._conversation)):
                        break
                    complete = end < len(text) or not prior.cut_short
                    found = yield from _scan(scanner, text[start:end], limit - start, complete)
                except Abstain:
                    break
                except Exception:
                    return None
                if end == len(text):
                    keep = min(keep, start + scanner.settled)
                for count, own in enumerate(found, 1):
                    findings.append(f := own._replace(start=start + own.start, end=start + own.end))
                    if f.value >= SENSITIVE:
                        self._followed[-1].add(configured, text[f.start : f.end], f)
                    if count % _MOST_FLAGGED == 0:
                        yield Stop.PAUSE
        return findings, keep

    def _hide(self, text: str, prior: PriorScan, findings: list[Finding], keep: int) -> Work[str]:
        if not (found := (yield from self._with_copies(text, prior, findings, keep))):
            return WITHHELD
        findings, keep = found
        return hide(text, findings, keep) + ("…" if keep < len(text) else "")

    def _with_copies(
        self, text: str, prior: PriorScan, findings: list[Finding], keep: int
    ) -> Work[tuple[list[Finding], int] | None]:
        """Add the copies of known values to the result of `_find`. None if there are too many."""
        for count, (value, category) in enumerate(list(self.flagged.items()), 1):
            findings += occurrences(text[: keep + len(value)], value, category)
            if count % _MOST_FLAGGED == 0:
                yield Stop.PAUSE
        end = min(len(text), keep + 2 * LONGEST)
        final = end == len(text) and not prior.cut_short
        for values in self._followed:
            if values.overflowed:
                return None
            for index in values.indexes.values():
                for found, settled in index.search(
                    lambda start, stop: text[start:stop], 0, end, final, prior.seams
                ):
                    findings += found
                    if end > SLICE:
                        yield Stop.PAUSE
                    last_settled = settled
                keep = min(keep, last_settled)
        return findings, keep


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
