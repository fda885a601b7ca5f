"""The `regex` scorer: the operator's own patterns, each a category."""

from pydantic import Field

from gateway.scorers.base import BuildContext, Options
from gateway.scorers.patterns.allow import Allow
from gateway.scorers.patterns.scorer import PatternScorer, own_patterns


class RegexOptions(Options):
    patterns: dict[str, str] = Field(min_length=1)
    allow: Allow = ()


class Regex(PatternScorer):
    options = RegexOptions

    def __init__(self, options: RegexOptions, context: BuildContext) -> None:
        self._look_for(written=own_patterns(options.patterns), allow=options.allow)
