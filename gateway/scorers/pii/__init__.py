"""The `pii` scorer. Each category is one module with a `PATTERNS` tuple."""

from difflib import get_close_matches

from pydantic import Field

from gateway.scorers.base import OptionError, Options, Setting
from gateway.scorers.patterns.allow import Allow
from gateway.scorers.patterns.scorer import PatternScorer, own_patterns
from gateway.scorers.pii import card, email, iban, ip, phone, ssn

BUILT_IN = tuple(
    pattern for module in (email, phone, ssn, card, iban, ip) for pattern in module.PATTERNS
)
CATEGORIES = tuple(dict.fromkeys(pattern.category for pattern in BUILT_IN))


class PiiOptions(Options):
    categories: tuple[str, ...] = CATEGORIES
    patterns: dict[str, str] = Field(default_factory=dict)
    allow: Allow = ()


class Pii(PatternScorer):
    options = PiiOptions

    def __init__(self, options: PiiOptions, setting: Setting) -> None:
        known = [*CATEGORIES, *options.patterns]
        for index, name in enumerate(options.categories):
            if name not in known:
                raise OptionError(_unknown(name, known), "categories", index)
        patterns = [pattern for pattern in BUILT_IN if pattern.category in options.categories]
        patterns += own_patterns(options.patterns)
        if not patterns:
            raise OptionError("name at least one category, or add `patterns`", "categories")
        self._look_for(patterns, options.allow)


def _unknown(name: str, known: list[str]) -> str:
    wanted = name.lower()
    close = get_close_matches(wanted, known, n=1) or [each for each in known if wanted in each]
    hint = f"Did you mean '{close[0]}'?" if close else f"The categories are {', '.join(known)}."
    return f"unknown category '{name}'. {hint}"
