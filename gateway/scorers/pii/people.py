"""The categories of `pii` that are off until they are named, and the scanner that finds them."""

from collections.abc import Iterable, Sequence

from gateway.scorers.base import Finding, Scanner
from gateway.scorers.patterns.allow import AllowList
from gateway.scorers.patterns.compiled import compile_set
from gateway.scorers.patterns.escapes import UnescapingScanner
from gateway.scorers.patterns.folding import FoldingScanner
from gateway.scorers.patterns.scanner import MergedScanner, PatternScanner
from gateway.scorers.pii import address, cued, names
from gateway.scorers.pii.records import RecordScanner

_PATTERNS = (*names.PATTERNS, *address.PATTERNS, *cued.PATTERNS)
CATEGORIES = tuple(dict.fromkeys(pattern.category for pattern in _PATTERNS))


class People:
    """Finds some of the categories, in records and in prose."""

    def __init__(self, categories: Iterable[str], allow: AllowList) -> None:
        self.categories = frozenset(categories)
        self._prose = compile_set(tuple(p for p in _PATTERNS if p.category in self.categories))
        self._allow = allow

    def scanner(self) -> Scanner:
        records = RecordScanner(self.categories, self._allow)
        prose = UnescapingScanner(PatternScanner(self._prose, self._allow), False)
        return FoldingScanner(_JoiningScanner(MergedScanner([records, prose])))


class _JoiningScanner:
    """Joins a category's overlapping findings, so that each value is one span."""

    def __init__(self, inner: Scanner) -> None:
        self._inner = inner
        self._open: dict[str, Finding] = {}
        self.settled = 0

    def feed(self, text: str, final: bool) -> Sequence[Finding]:
        done = []
        for new in self._inner.feed(text, final):
            old = self._open.get(new.category)
            if old and new.start < old.end:
                new = old._replace(end=max(old.end, new.end), value=max(old.value, new.value))
            elif old:
                done.append(old)
            self._open[new.category] = new
        self.settled = self._inner.settled
        if self._open:
            done += [f for f in self._open.values() if f.end <= self.settled]
            self._open = {f.category: f for f in self._open.values() if f.end > self.settled}
            self.settled = min([self.settled, *(f.start for f in self._open.values())])
        return done


def spellings(category: str, value: str) -> Sequence[str]:
    """The texts to follow for a value of one of the categories."""
    if category == "person":
        return names.spellings(value)
    if category == "address":
        # A town or a country alone is not followed: it is too often mentioned for its own sake.
        street, _, rest = value.replace("\n", ",").partition(",")
        texts = dict.fromkeys([value, street.strip()])
        numbered = [text for text in texts if any(map(str.isdigit, text))]
        return numbered or ([value] if rest.strip() and len(value.split()) > 2 else [])
    return [value]
