"""International bank account numbers: the country's length, and the mod-97 check."""

from gateway.scorers.patterns.pattern import BOUNDARY, Candidate, Pattern
from gateway.scorers.pii.context import DASHES, SPACES

_COUNTRIES_BY_LENGTH = {
    15: "NO",
    16: "BE",
    18: "DK FI FK FO GL NL SD",
    19: "MK SI",
    20: "AT BA EE KZ LT LU MN XK",
    21: "CH HR LI LV",
    22: "BG BH CR DE GB GE IE ME RS VA",
    23: "AE GI IL IQ OM SO TL",
    24: "AD CZ ES MD PK RO SA SE SK TN VG",
    25: "LY PT ST",
    26: "IS TR",
    27: "BI DJ FR GR IT MC MR SM",
    28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
    29: "BR EG PS QA UA",
    30: "JO KW MU YE",
    31: "MT SC",
    32: "LC",
    33: "RU",
}

# Each length has its own branch, so that the match ends with the number and not in the next word.
_BRANCHES = "|".join(
    rf"(?i:{countries.replace(' ', '|')})\d\d(?:[\n{SPACES}{DASHES}]?[A-Za-z0-9]){{{length - 4}}}"
    for length, countries in _COUNTRIES_BY_LENGTH.items()
)


def _check(candidate: Candidate) -> float:
    if candidate.after:
        return 0.0
    compact = "".join(filter(str.isalnum, candidate.text))
    if not compact.isascii():
        return 0.0
    number = "".join(str(int(char, 36)) for char in compact[4:] + compact[:4])
    return 0.95 if int(number) % 97 == 1 else 0.0


PATTERNS = (Pattern("iban", f"{BOUNDARY}({_BRANCHES})[A-Za-z0-9]?", _check),)
