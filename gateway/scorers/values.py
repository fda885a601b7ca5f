"""Finding a value again wherever it recurs, with or without the cue that first gave it away.

A value is looked up by its skeleton: its letters and digits, in lower case. A candidate is a run of
whole tokens with that skeleton, and the value's scorer then says whether it is the same value. The
work is linear in the text, and barely grows with the number of values.
"""

import hashlib
import html
import re
from bisect import bisect_left, insort
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple
from urllib.parse import quote, quote_plus

from gateway.core.conversation import Conversation
from gateway.core.text import normalise
from gateway.scorers.base import SLICE, ConfiguredScorer, Finding, Scorer, SpanScorer
from gateway.scorers.patterns import base64_text
from gateway.scorers.patterns.escapes import unescape
from gateway.scorers.patterns.folding import INVISIBLE, fold

LONGEST = 1024
"""Characters in a value that is followed. A longer one is known by its shape, as a key file is."""
_SHORTEST, _SHORTEST_NUMBER, _SHORTEST_WORDS = 6, 7, 12
_GAP = 8
"""The most characters between two tokens of a value, or before its first or after its last."""
_FEW = 64
_OPENING = 3
"""Letters of a token that are looked up first, which rules out most tokens."""

_TOKEN = re.compile(
    # A value can be glued to a written-out \n, a percent escape, a colour code or a short flag.
    r"(?<=\\)[nrt]|(?<=%)[0-9A-F]{2}|(?<=[\[;])\d{0,3}[mK]|(?<= -)[a-z]"
    # Scripts that put no space around a word have one token per character.
    r"|[^\W_\u0e00-\u0eff\u2e80-\ud7af]+|[^\W_]"
)
_SYMBOL = re.compile(r"[!#$%&*+=?@^~]")
_PLAIN_WORDS = re.compile(r"[^\W\d_]+(?:[ '-][^\W\d_]+)*")
_SPELLED_SIGNS = ("at", "dot")
_SEAM = "\ufdd0"  # A noncharacter, which parts two tokens and is no part of either.


class _Entry(NamedTuple):
    """One way to write a value. `lead` and `trail` are the punctuation at its ends."""

    canonical: str
    category: str
    lead: str
    trail: str


class ValueIndex:
    """The values that one scorer has flagged."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._entries: dict[str, dict[_Entry, float]] = {}  # Scores, by skeleton.
        self._sorted: list[str] = []
        self._unsorted: list[str] = []
        self._openings: set[str] = set()
        self._lead_characters: set[str] = set()
        self._longest_tokens: set[str] = set()
        self._added = hashlib.sha256()
        self._as_written: dict[tuple[str, str], float] = {}  # Scores, by value and category.

    def add(self, value: str, category: str, score: float) -> bool:
        """Returns True if the value is new, and can be told from ordinary words."""
        if score <= self._as_written.get((value, category), -1):
            return False
        added = False
        for plain in self._plain_forms(fold(value), category):
            for spelling in self._scorer.spellings(category, plain):
                if self._add([spelling], category, score):
                    added = True
                    if self._scorer.decodes:
                        self._add(_escaped_forms(spelling), category, score)
        if added:
            self._as_written[value, category] = score
        return added

    def _plain_forms(self, value: str, category: str) -> list[str]:
        """The value as it was written, and what it stands for if that was in an encoding."""
        if not (self._scorer.decodes and isinstance(self._scorer, SpanScorer)):
            return [value]
        forms, encoded = [value, unescape(value)], [value]
        for _ in range(base64_text.MAX_DEPTH):
            runs = (run for run in encoded if base64_text.ONE_LINE.fullmatch("".join(run.split())))
            encoded = [
                text[found.start : found.end]
                for text in map(base64_text.decode, runs)
                if (scanner := self._scorer.scanner(Conversation()))
                for found in scanner.feed(text, True)
                if found.category == category
            ]
            forms += encoded
        return list(dict.fromkeys(forms))

    def _add(self, spellings: Sequence[str], category: str, score: float) -> bool:
        added = False
        for spelling in spellings:
            if not (tokens := list(_TOKEN.finditer(spelling))):
                continue
            start, end = tokens[0].start(), tokens[-1].end()
            words = [token[0].casefold() for token in tokens]
            words[1:-1] = [word for word in words[1:-1] if word not in _SPELLED_SIGNS]
            skeleton, core = "".join(words), spelling[start:end]
            if _is_ordinary(skeleton, spelling) and not self._scorer.is_distinctive(category, core):
                continue
            lead, trail = spelling[:start].strip()[-_GAP:], spelling[end:].strip()[:_GAP]
            entry = _Entry(self._scorer.canonical(category, core), category, lead, trail)
            if skeleton not in self._entries:
                self._unsorted.append(skeleton)
                self._openings.update(skeleton[: size + 1] for size in range(_OPENING))
                if len(self._longest_tokens) <= _FEW:
                    self._longest_tokens.add(normalise(max(words, key=len)))
            scores = self._entries.setdefault(skeleton, {})
            if score > scores.get(entry, -1):
                scores[entry], added = score, True
                self._lead_characters.update(lead)
                self._added.update(ascii((spelling, category, score)).encode())
        return added

    def digest(self) -> bytes:
        """Two indexes of one scorer that have the same digest find the same."""
        return self._added.digest()

    def may_occur_in(self, text: str) -> bool:
        """A quick test that rules out most texts while the values are few."""
        return self.screen(text)[0]

    def screen(self, text: str, before: str = "") -> tuple[bool, str]:
        """`may_occur_in` for one slice of a text, and the `before` to give with the next slice.

        A copy can have spaces that its value lacks, so it can straddle any cut.
        """
        if len(self._longest_tokens) > _FEW:
            return True, ""
        text = fold(text)
        runs = base64_text.ONE_LINE.findall(text) if self._scorer.decodes else ()
        plain = before + normalise(text)
        letters = plain + normalise(" ".join(fold(base64_text.decode(run)) for run in runs))
        reach = max(map(len, self._longest_tokens), default=1)
        return any(token in letters for token in self._longest_tokens), plain[-reach:]

    def search(
        self,
        read: Callable[[int, int], str],
        start: int,
        end: int,
        final: bool,
        seams: Sequence[int] = (),
    ) -> Iterator[tuple[list[Finding], int]]:
        """Search the text from `start` to `end`, which `read` gives, a slice at a time.

        Each result has the offset that the search has settled. Unless the text is `final`, the last
        is where a value may be starting. A seam is an offset where the text was broken off, which
        may or may not be the edge of a word.
        """
        self._sort()
        stop = start
        while True:
            stop, base = min(end, stop + SLICE), max(0, start - _GAP)
            near = seams[bisect_left(seams, base) : bisect_left(seams, stop + 1)]
            text, offsets = _view(read(base, stop), base, near)
            first = bisect_left(offsets, start)
            last = final and stop == end
            found, settled = self._search(text, first, last)
            if self._scorer.decodes:
                found, settled = self._with_base64(text, first, last, found, settled)
            start = max(start, offsets[settled])
            yield (
                [f._replace(start=offsets[f.start], end=offsets[f.end - 1] + 1) for f in found],
                start,
            )
            if stop == end:
                return

    def _sort(self) -> None:
        if len(self._unsorted) > _FEW:
            self._sorted = sorted(self._sorted + self._unsorted)
        else:
            for skeleton in self._unsorted:
                insort(self._sorted, skeleton)
        self._unsorted.clear()

    def _search(self, text: str, first: int, final: bool) -> tuple[list[Finding], int]:
        found: list[Finding] = []
        settled = len(text)
        for token in _TOKEN.finditer(text):
            if token[0].casefold()[:_OPENING] in self._openings and token.start() >= first:
                findings, undecided = self._match(text, token, final)
                if undecided:
                    settled = token.start()
                    break
                for finding in reversed(findings):  # The longest comes first.
                    if not (found and _covers(found[-1], finding)):
                        found.append(finding)
        limit = max(0, settled - _GAP)
        while not final and settled > limit and text[settled - 1] in self._lead_characters:
            settled -= 1
        return found, settled

    def _with_base64(
        self, text: str, first: int, final: bool, plain: list[Finding], settled: int
    ) -> tuple[list[Finding], int]:
        """Add to a search's result each run of base64 that holds a value, and hold an open run."""
        found: list[Finding] = []
        if not final and (begun := base64_text.OPENING.search(text, max(first, len(text) - _GAP))):
            settled = min(settled, begun.start())
        for run in base64_text.ONE_LINE.finditer(text, first):
            if run.start() >= settled or (run.end() == len(text) and not final):
                settled = min(settled, run.start())
                break
            inside, _ = self._search(fold(base64_text.decode(run[0])), 0, True)
            found += {copy._replace(start=run.start(), end=run.end()) for copy in inside}
        plain = [copy for copy in plain if copy.start < settled]
        return sorted(plain + found, key=lambda copy: copy.start), settled

    def _match(self, text: str, first: re.Match[str], final: bool) -> tuple[list[Finding], bool]:
        """The values that start at this token, and whether more text could change them."""
        found: list[Finding] = []
        skeleton, end = "", first.start()
        token: re.Match[str] | None = first
        while token and token.start() - end <= _GAP:
            word, end = token[0].casefold(), token.end()
            continues = self._starts_a_value(skeleton + word)
            if end == len(text) and not final:
                sign = skeleton and any(sign.startswith(word) for sign in _SPELLED_SIGNS)
                return found, continues or bool(sign)
            if continues:
                skeleton += word
                for entry, score in self._entries.get(skeleton, {}).items():
                    core = text[first.start() : end].replace(_SEAM, "")
                    if self._scorer.canonical(entry.category, core) != entry.canonical:
                        continue
                    after = text[end : end + 2 * _GAP].replace(_SEAM, "")
                    if not final and after != entry.trail and entry.trail.startswith(after):
                        return found, True
                    found.append(_with_punctuation(text, first.start(), end, entry, score))
                if not self._starts_a_value(skeleton, longer=True):
                    return found, False
            elif not (skeleton and word in _SPELLED_SIGNS):
                return found, False
            token = _TOKEN.search(text, end)
        return found, not final and token is None and len(text) - end <= _GAP

    def _starts_a_value(self, skeleton: str, longer: bool = False) -> bool:
        place = bisect_left(self._sorted, skeleton) + (longer and skeleton in self._entries)
        return place < len(self._sorted) and self._sorted[place].startswith(skeleton)


def _escaped_forms(spelling: str) -> list[str]:
    """The other ways in which a URL or a web page writes a value."""
    forms = {quote(spelling), quote(spelling, safe=""), quote_plus(spelling), html.escape(spelling)}
    return sorted(forms - {spelling})


def _is_ordinary(skeleton: str, value: str) -> bool:
    """Whether a value is too short or too common to be told from ordinary words."""
    size = len(skeleton) + len(_SYMBOL.findall(value))
    if size < (_SHORTEST_NUMBER if skeleton.isdigit() else _SHORTEST) or len(skeleton) < _OPENING:
        return True
    return size < _SHORTEST_WORDS and value.islower() and bool(_PLAIN_WORDS.fullmatch(value))


def _covers(outer: Finding, inner: Finding) -> bool:
    return (
        outer.end >= inner.end and outer.category == inner.category and outer.value >= inner.value
    )


def _with_punctuation(text: str, start: int, end: int, entry: _Entry, score: float) -> Finding:
    """A match, widened over as much of the value's own punctuation as stands beside it."""
    for step, marks in ((-1, entry.lead[::-1]), (1, entry.trail)):
        place = start - 1 if step < 0 else end
        for mark in marks:
            place += step * (place >= 0 and text[place : place + 1] == _SEAM)
            if place < 0 or text[place : place + 1] != mark:
                break
            start, end, place = min(start, place), max(end, place + 1), place + step
    return Finding(start, end, entry.category, score)


def _view(text: str, base: int, seams: Sequence[int]) -> tuple[str, Sequence[int]]:
    """The text without disguises, and the offset of each of its characters and of its end."""
    end = base + len(text)
    if not seams and len(folded := fold(text)) == len(text):
        return folded, range(base, end + 1)
    hidden = {base + at for run in INVISIBLE.finditer(text) for at in range(*run.span())}
    shown = [(at, 1, text[at - base]) for at in range(base, end) if at not in hidden]
    marks = sorted([*shown, *((at, 0, _SEAM) for at in seams)])
    return fold("".join(mark[2] for mark in marks)), [*(mark[0] for mark in marks), end]


class FlaggedValues:
    """The values of one exchange, by the scorer that flagged them."""

    def __init__(self, limit: int) -> None:
        self.indexes: dict[ConfiguredScorer, ValueIndex] = {}
        self.count = 0
        """It rises with each new value, so it also tells whether a search is out of date."""
        self._limit = limit

    @property
    def overflowed(self) -> bool:
        """There were more values than the limit, so some are not followed."""
        return self.count > self._limit

    def add(self, configured: ConfiguredScorer, value: str, finding: Finding) -> None:
        # A scorer that reads the prompt already knows its values, and finds every occurrence.
        if self.overflowed or len(value) > LONGEST or configured.scorer.reads_prompt:
            return
        index = self.indexes.get(configured) or ValueIndex(configured.scorer)
        if index.add(value, finding.category, finding.value):
            self.indexes[configured] = index
            self.count += 1
