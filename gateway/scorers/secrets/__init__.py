"""The `secrets` scorer."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

from gateway.scorers.base import BuildContext, Options
from gateway.scorers.patterns.allow import Allow
from gateway.scorers.patterns.escapes import unescape
from gateway.scorers.patterns.scorer import PatternScorer
from gateway.scorers.secrets import generic, places, prefixes, private_key, vendors

_DETECTORS = (vendors, prefixes, private_key, generic, places)
BUILT_IN = tuple(pattern for module in _DETECTORS for pattern in module.PATTERNS)
_NEXT_SETTING = re.compile(r"[;&,|]")
_LONGEST_WORD = 15


class SecretsOptions(Options):
    """The options of `secrets`."""

    allow: Allow = ()


class Secrets(PatternScorer):
    """API keys, private keys, tokens and passwords."""

    options = SecretsOptions
    version = 6
    values_hold_escapes = True

    def __init__(self, options: SecretsOptions, context: BuildContext) -> None:
        self._look_for(context, folded=BUILT_IN, allow=options.allow)
        self.categories |= prefixes.CATEGORIES

    def spellings(self, category: str, value: str) -> Sequence[str]:
        parts = []
        if category == "connection_string":
            password = generic.login_of(value)[1]
            parts = [password, unquote(password)]
        elif category == "generic":  # The span may have run on into the next setting.
            parts = _NEXT_SETTING.split(value, maxsplit=1)[:1]
        if (plain := unescape(value)) != value:
            parts.append(plain)
        return [value, *(part for part in parts if not part.isalpha() or len(part) > _LONGEST_WORD)]

    def canonical(self, category: str, text: str) -> str:
        return text.replace("\\", "")  # Markdown and shells escape symbols.
