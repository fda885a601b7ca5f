"""The `regex` scorer."""

from pydantic import Field

from gateway.scorers.base import BuildContext, Options
from gateway.scorers.patterns.allow import Allow
from gateway.scorers.patterns.scorer import PatternScorer, own_patterns


class RegexOptions(Options):
    """The options of `regex`."""

    patterns: dict[str, str] = Field(min_length=1)
    allow: Allow = ()


class Regex(PatternScorer):
    """The operator's own patterns, each a category."""

    options = RegexOptions

    def __init__(self, options: RegexOptions, context: BuildContext) -> None:
        self._look_for(context, written=own_patterns(options.patterns), allow=options.allow)
