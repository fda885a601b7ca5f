"""What was found in one text of a request, kept so that the next turn need not scan it again.

The cache holds offsets into the decoded text, and no part of the text.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import batched

from gateway.core.conversation import Conversation
from gateway.engine.cache import ScanCache, key_of
from gateway.scorers.base import ConfiguredScorer, Finding, Scanner
from gateway.scorers.values import ValueIndex

_COPIES_AT_ONCE = 100

type Searching = Iterator[tuple[list[Finding], int]]
"""The results of `ValueIndex.search`."""


class TextMemory:
    """The cached results for one whole text."""

    def __init__(self, cache: ScanCache, text: str, is_json: bool) -> None:
        self._cache, self._digest = cache.findings, key_of(text, str(is_json))
        self.was_known = False
        """A scanner has been answered from the cache."""

    def findings(self, configured: ConfiguredScorer) -> list[Finding] | None:
        """What a scorer found in the text, if that is known."""
        return self._cache.get((configured.fingerprint, self._digest))

    def scanner(self, configured: ConfiguredScorer, conversation: Conversation) -> Scanner | None:
        """A scanner for the text from its start, which repeats known findings or keeps new ones."""
        assert configured.span
        if configured.span.reads_prompt:  # Its findings depend on more than the text.
            return configured.span.scanner(conversation)
        if (known := self.findings(configured)) is not None:
            self.was_known = True
            return _Repeater(known)
        scanner = configured.span.scanner(conversation)
        name = configured.fingerprint
        return _Recorder(scanner, lambda found: self._keep(name, found)) if scanner else None

    def copies(
        self, configured: ConfiguredScorer, index: ValueIndex, search: Searching
    ) -> Searching:
        """The results of a search of the whole text. It is run only if the values are new."""
        name = f"{configured.fingerprint} {(values := index.digest()).hex()}"
        if (known := self._cache.get((name, self._digest))) is not None:
            yield from ((list(some), some[-1].end) for some in batched(known, _COPIES_AT_ONCE))
            return
        found: list[Finding] = []
        for result in search:
            found += result[0]
            yield result
        if index.digest() == values:  # A copy in a new spelling adds a value.
            self._keep(name, found)

    def _keep(self, name: str, findings: list[Finding]) -> None:
        if len(findings) < self._cache.maxsize:
            self._cache[name, self._digest] = findings


class _Recorder:
    """Passes on what a scanner finds, and hands it all to `keep` at the end."""

    def __init__(self, scanner: Scanner, keep: Callable[[list[Finding]], None]) -> None:
        self._scanner, self._keep = scanner, keep
        self._found: list[Finding] = []

    @property
    def settled(self) -> int:
        return self._scanner.settled

    def feed(self, text: str, final: bool) -> Sequence[Finding]:
        found = self._scanner.feed(text, final)
        self._found += found
        if final:
            self._keep(sorted(self._found, key=lambda finding: finding.start))
        return found


class _Repeater:
    """Returns known findings, in order of their starts, as the text that holds them arrives."""

    def __init__(self, known: list[Finding]) -> None:
        self._known = known
        self._given = self._length = 0

    @property
    def settled(self) -> int:
        if self._given < len(self._known):
            return min(self._length, self._known[self._given].start)
        return self._length

    def feed(self, text: str, final: bool) -> Sequence[Finding]:
        self._length += len(text)
        known, first = self._known, self._given
        while self._given < len(known) and known[self._given].end <= self._length:
            self._given += 1
        return known[first : self._given]
