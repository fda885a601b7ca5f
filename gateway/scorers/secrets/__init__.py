"""The `secrets` scorer."""

from collections.abc import Sequence

from gateway.scorers.base import BuildContext, Options
from gateway.scorers.patterns.allow import Allow
from gateway.scorers.patterns.scorer import PatternScorer
from gateway.scorers.secrets import generic, private_key, vendors

BUILT_IN = (*vendors.PATTERNS, *private_key.PATTERNS, *generic.PATTERNS)


class SecretsOptions(Options):
    """The options of `secrets`."""

    allow: Allow = ()


class Secrets(PatternScorer):
    """API keys, private keys, tokens and passwords."""

    options = SecretsOptions
    version = 3

    def __init__(self, options: SecretsOptions, context: BuildContext) -> None:
        self._look_for(folded=BUILT_IN, allow=options.allow)

    def spellings(self, category: str, value: str) -> Sequence[str]:
        return [value, generic.login_of(value)[1]] if category == "connection_string" else [value]
