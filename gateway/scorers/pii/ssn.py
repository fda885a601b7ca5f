"""US Social Security numbers."""

from gateway.scorers.patterns.pattern import BOUNDARY, Candidate, Pattern
from gateway.scorers.pii.context import (
    DASHES,
    PLACEHOLDER,
    RUNS_ON,
    SPACES,
    WRAP,
    cued,
    digits_of,
    in_url,
    names_another_id,
    stands_alone,
)

_GAP = f"(?:{WRAP}|[.{SPACES}{DASHES}])"
_NUMBER = rf"{BOUNDARY}(\d{{3}}{_GAP}\d\d{_GAP}\d{{4}}|\d{{9}}){RUNS_ON}"
_CUES = frozenset({"ssn", "ssns", "ss", "social", "itin", "taxpayer", "tin"})


def _check(candidate: Candidate) -> float:
    if not stands_alone(candidate):
        return 0.0
    text = candidate.text
    if text.count("\n") > 1:
        return 0.0
    has_cue = cued(candidate, _CUES)
    dashed = text[3] in DASHES and text[6] in DASHES
    if not has_cue and (not dashed or in_url(candidate) or names_another_id(candidate)):
        return 0.0
    digits = digits_of(text)
    never_issued = digits[:3] in ("000", "666") or digits[3:5] == "00" or digits[5:] == "0000"
    # Taxpayer numbers start with 9 and share the format, so those need the cue.
    if never_issued or len(set(digits)) == 1 or (digits[0] == "9" and not has_cue):
        return PLACEHOLDER
    return 0.95 if has_cue else 0.75


PATTERNS = (Pattern("us_ssn", _NUMBER, _check),)
