"""What the pattern scorers share: their base class, and the operator's own `patterns`."""

import re
from collections.abc import Iterable, Mapping
from typing import ClassVar

from gateway.core.conversation import Conversation
from gateway.scorers.base import BuildContext, OptionError, Scanner, SpanScorer
from gateway.scorers.patterns import base64_text
from gateway.scorers.patterns.allow import Allow, AllowList, DigestFilter
from gateway.scorers.patterns.compiled import PatternSet, compile_pattern, compile_set
from gateway.scorers.patterns.escapes import UnescapingScanner, unescape
from gateway.scorers.patterns.folding import FoldingScanner
from gateway.scorers.patterns.native import PatternError
from gateway.scorers.patterns.pattern import Pattern
from gateway.scorers.patterns.scanner import MergedScanner, PatternScanner

# A name ends up in a redaction marker, which may sit inside a JSON string.
_NAME = re.compile(r"[\w.-]+")


class PatternScorer(SpanScorer):
    """A span scorer made of patterns. A subclass calls `_look_for` when it is built."""

    decodes: ClassVar[bool] = True
    """Whether the `folded` patterns read through escapes and base64 too."""
    values_hold_escapes: ClassVar[bool] = False
    """Whether what looks like an escape can be a value's own characters, as in a password."""

    def _look_for(
        self,
        context: BuildContext,
        *,
        folded: Iterable[Pattern] = (),
        written: Iterable[Pattern] = (),
        allow: Allow = (),
    ) -> None:
        """The `folded` patterns read through disguises. The `written` ones read the text as is."""
        folded, written = tuple(folded), tuple(written)
        encoded = (base64_text.PATTERN,) if self.decodes else ()
        self._folded = _compile(folded + encoded) if folded else None
        self._written = _compile(written) if written else None
        unescaped = [unescape(entry) for entry in allow if self.decodes and isinstance(entry, str)]
        self._allow = AllowList([*allow, *unescaped], context.hash_key)
        self.allowed_digests = self._allow.digests
        self.categories = frozenset(pattern.category for pattern in folded + written)

    def allows_digest_of(self, written: str) -> bool:
        return self._allow.has_digest_of(written)

    def scanner(self, conversation: Conversation) -> Scanner:
        scanner = self._unfiltered_scanner()
        return DigestFilter(scanner, self._allow) if self.allowed_digests else scanner

    def _unfiltered_scanner(self) -> Scanner:
        scanners: list[Scanner] = []
        if self._folded:
            plain = PatternScanner(self._folded, self._allow)
            inner = UnescapingScanner(plain, self.values_hold_escapes) if self.decodes else plain
            scanners.append(FoldingScanner(inner))
        if self._written:
            scanners.append(PatternScanner(self._written, self._allow))
        return scanners[0] if len(scanners) == 1 else MergedScanner(scanners)


def _compile(patterns: tuple[Pattern, ...]) -> PatternSet:
    try:
        return compile_set(patterns)
    except PatternError:
        raise OptionError("together, these patterns are too large", "patterns") from None


def own_patterns(sources: Mapping[str, str]) -> list[Pattern]:
    """Checks a `patterns` option, and reports a mistake at its key."""
    patterns = [Pattern(name, source) for name, source in sources.items()]
    for pattern in patterns:
        key = ("patterns", pattern.category)
        if not _NAME.fullmatch(pattern.category):
            raise OptionError("a name may hold only letters, digits, '_', '-' and '.'", *key)
        try:
            compile_pattern(pattern)
        except PatternError as error:
            raise OptionError(str(error), *key) from None
    return patterns
