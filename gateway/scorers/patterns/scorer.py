"""What the pattern scorers share: their base class, and the operator's own `patterns`."""

import re
from collections.abc import Iterable, Mapping

from gateway.core.conversation import Conversation
from gateway.scorers.base import OptionError, Scanner, SpanScorer
from gateway.scorers.patterns.allow import Allow, AllowList
from gateway.scorers.patterns.compiled import compile_pattern, compile_set
from gateway.scorers.patterns.native import PatternError
from gateway.scorers.patterns.pattern import Pattern
from gateway.scorers.patterns.scanner import PatternScanner

# A name ends up in a redaction marker, which may sit inside a JSON string.
_NAME = re.compile(r"[\w.-]+")


class PatternScorer(SpanScorer):
    def _look_for(self, patterns: Iterable[Pattern], allow: Allow) -> None:
        chosen = tuple(patterns)
        try:
            self._patterns = compile_set(chosen)
        except PatternError:
            raise OptionError("together, these patterns are too large", "patterns") from None
        self._allow = AllowList(allow)
        self.categories = frozenset(pattern.category for pattern in chosen)

    def scanner(self, conversation: Conversation) -> Scanner:
        return PatternScanner(self._patterns, self._allow)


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
