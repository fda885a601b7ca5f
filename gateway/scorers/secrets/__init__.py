"""The `secrets` scorer: API keys, private keys, tokens and passwords."""

from gateway.scorers.base import BuildContext, Options
from gateway.scorers.patterns.allow import Allow
from gateway.scorers.patterns.scorer import FoldingScorer
from gateway.scorers.secrets import generic, private_key, vendors

BUILT_IN = (*vendors.PATTERNS, *private_key.PATTERNS, *generic.PATTERNS)


class SecretsOptions(Options):
    allow: Allow = ()


class Secrets(FoldingScorer):
    options = SecretsOptions
    version = 3

    def __init__(self, options: SecretsOptions, context: BuildContext) -> None:
        self._look_for(BUILT_IN, options.allow)
