"""The `pii` scorer. Each detector is one module with a `PATTERNS` tuple."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from functools import cache

from pydantic import Field

from gateway.core.conversation import Conversation
from gateway.core.text import normalise, well_formed
from gateway.scorers.base import BuildContext, OptionError, Options, Scanner
from gateway.scorers.patterns.allow import Allow
from gateway.scorers.patterns.scanner import MergedScanner
from gateway.scorers.patterns.scorer import PatternScorer, own_patterns
from gateway.scorers.pii import card, email, iban, ip, names, national_id, people, phone, ssn
from gateway.scorers.secrets import Secrets, SecretsOptions

_DETECTORS = (email, phone, ssn, card, iban, ip, national_id)
BUILT_IN = tuple(pattern for module in _DETECTORS for pattern in module.PATTERNS)
CATEGORIES = tuple(dict.fromkeys(pattern.category for pattern in BUILT_IN))
_GROUPS = re.compile(r"(?:[^\W_]++(?:[\s./()\u2010-\u2015-]{1,3}|\Z))+")
_SHORTEST_REGROUPED = 9
_COUNTRY_CODE = re.compile(r"\+\d{1,3}[ .-]")


class PiiOptions(Options):
    """The options of `pii`."""

    categories: tuple[str, ...] = CATEGORIES
    patterns: dict[str, str] = Field(default_factory=dict)
    allow: Allow = ()


class Pii(PatternScorer):
    """Emails, phone numbers, cards, IBANs, IP addresses and national ids; on request, names too."""

    options = PiiOptions
    version = 6
    optional_categories = people.CATEGORIES

    def __init__(self, options: PiiOptions, context: BuildContext) -> None:
        known = [*CATEGORIES, *people.CATEGORIES, *options.patterns]
        for index, name in enumerate(options.categories):
            if name not in known:
                raise OptionError(_unknown(name, known), "categories", index)
        patterns = [pattern for pattern in BUILT_IN if pattern.category in options.categories]
        own = own_patterns(options.patterns)
        # A pattern of the operator's that is called `address`, say, keeps that name to itself.
        named = set(people.CATEGORIES) & set(options.categories) - set(options.patterns)
        if not patterns and not own and not named:
            raise OptionError("name at least one category, or add `patterns`", "categories")
        self._look_for(context, folded=patterns, written=own, allow=options.allow)
        self._has_patterns = bool(patterns or own)
        self._people = people.People(named, self._allow) if named else None
        self._named = frozenset(named)
        self.categories |= self._named

    def _unfiltered_scanner(self) -> Scanner:
        if not self._people:
            return super()._unfiltered_scanner()
        if not self._has_patterns:
            return self._people.scanner()
        return MergedScanner([super()._unfiltered_scanner(), self._people.scanner()])

    def is_distinctive(self, category: str, spelling: str) -> bool:
        return category == "person" and category in self._named and names.is_distinctive(spelling)

    def spellings(self, category: str, value: str) -> Sequence[str]:
        if category in self._named:
            return people.spellings(category, value)
        if category == "email":
            return [email.plain(value)]
        national = category == "phone" and _COUNTRY_CODE.match(value)
        return [value, value[national.end() :]] if national else [value]

    def canonical(self, category: str, text: str) -> str:
        if category == "email":
            return email.plain(text).lower()
        # The other built-in kinds are numbers, which people group as they please. A short one,
        # grouped in another way, is more likely a date or a price.
        number = category in CATEGORIES or category in self._named & {"bank_account", "passport"}
        regrouped = number and category != "ip_address" and _GROUPS.fullmatch(text)
        return plain if regrouped and len(plain := normalise(text)) >= _SHORTEST_REGROUPED else text


def detected_types(text: str) -> list[str]:
    """The `pii` and `secrets` categories that score 0.5 or more in `text`, each once, sorted."""
    text = well_formed(text)
    scanners = (scorer.scanner(Conversation()) for scorer in _default_scorers())
    findings = (finding for scanner in scanners for finding in scanner.feed(text, True))
    return sorted({finding.category for finding in findings if finding.value >= 0.5})


@cache
def _default_scorers() -> tuple[Pii, Secrets]:
    return Pii(PiiOptions(), BuildContext()), Secrets(SecretsOptions(), BuildContext())


def _unknown(name: str, known: list[str]) -> str:
    wanted = name.lower()
    close = get_close_matches(wanted, known, n=1) or [each for each in known if wanted in each]
    hint = f"Did you mean '{close[0]}'?" if close else f"The categories are {', '.join(known)}."
    return f"unknown category '{name}'. {hint}"
