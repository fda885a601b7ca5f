"""Phone numbers: North American and international ones by shape, the rest after a cue word."""

import re

from gateway.scorers.patterns.pattern import Candidate, Part, Pattern
from gateway.scorers.pii.context import (
    DASHES,
    PLACEHOLDER,
    RUNS_ON,
    SPACES,
    cued,
    digits_of,
    in_url,
    joined_to_previous,
    stands_alone,
)

_GAP = f"[.{SPACES}{DASHES}]"
_NEXT_DIGIT = rf"(?:\)?{_GAP}?\(?\d)"
_EXTENSION = r"(?:(?:x| ?ext\.? ?)\d{1,6})?"
_AREA = rf"(?:\(\d{{3}}\){_GAP}?|\d{{3}}{_GAP})"

_NORTH_AMERICAN = rf"((?:(?:\+|00)?1{_GAP}?)?{_AREA}\d{{3}}{_GAP}\d{{4}}{_EXTENSION}){RUNS_ON}"
# A number under +1 has a fixed length, so a figure that follows it is not swallowed.
_INTERNATIONAL = rf"(\+(?:1{_NEXT_DIGIT}{{10}}|[2-9]{_NEXT_DIGIT}{{7,14}}){_EXTENSION}){RUNS_ON}"
_NATIONAL = rf"(\(?\d{_NEXT_DIGIT}{{6,13}}{_EXTENSION}){RUNS_ON}"

_NAMES = frozenset(
    [
        "phone",
        "phones",
        "telephone",
        "tel",
        "mobile",
        "cell",
        "cellphone",
        "fax",
        "whatsapp",
        "landline",
        "hotline",
        "msisdn",
        "telefon",
        "telefono",
        "teléfono",
        "téléphone",
        "telefone",
    ]
)
_CUES = _NAMES | frozenset(
    ["call", "called", "calling", "dial", "ring", "sms", "text", "contact", "reach", "reached"]
)
_OTHER_IDS = frozenset(
    ["order", "id", "invoice", "isbn", "tracking", "serial", "ticket", "account", "sku", "part"]
)
# The most digits that a number has, with its country code. Elsewhere it is 15.
_LONGEST = {
    code: digits
    for digits, codes in {
        10: "45 47 65",
        11: "7 27 31 32 33 34 41 48 51 56 61",
        12: "20 44 46 57 63 81 82 90 91 92 351 353 380 971 972",
        13: "39 52 54 55 86 234",
    }.items()
    for code in codes.split()
}
_LAST_GROUP = re.compile(rf"[{SPACES}]\(?[^{SPACES}]*\Z")
_EXTENSION_AT_END = re.compile(r" ?e?x.*")
_OTHER_FIGURE = re.compile(
    r"(?:19|20)\d\d[.-]\d\d?[.-]\d\d?\b.*|\d\d?[.-]\d\d?[.-](?:19|20)\d\d\b.*"  # dates
    r"|(?:19|20)\d\d\D(?:19|20)\d\d|1[4-9]\d{8}(?:\d{3})?"  # spans of years, timestamps
    r"|\d+\.\d+|\d{1,3}(?:\.\d{1,3}){3}|\d(?: \d)+"  # decimals, IP addresses, lists
    r"|(?:1.)?(?:\(\d{3}\).?|\d{3}.)\d{3}[.-]\d{4} .*"  # a North American number, then more
)
_MADE_UP = re.compile(
    r"(?:(?:00)?1)?(?:(?:\d{3})?55501\d\d|(?:\d{3})?5551234|555\d{7}|123456\d{4}|0?123456789)"
    r"|\d{0,3}(\d)\1{6,}"
)


def _number(candidate: Candidate) -> str:
    return _EXTENSION_AT_END.sub("", candidate.text)


def _unless_made_up(candidate: Candidate, value: float) -> float:
    return PLACEHOLDER if _MADE_UP.fullmatch(digits_of(_number(candidate))) else value


def _north_american(candidate: Candidate) -> float:
    if not stands_alone(candidate) or in_url(candidate) or cued(candidate, _OTHER_IDS, within=1):
        return 0.0
    if cued(candidate, _CUES):
        return _unless_made_up(candidate, 0.85)
    number = _number(candidate)
    # Three figures with only spaces between them are more often a row of a table.
    if number.replace(" ", "").isdigit() or digits_of(number)[-10] in "01":
        return 0.0
    return _unless_made_up(candidate, 0.7)


def _international(candidate: Candidate) -> list[Part]:
    if joined_to_previous(candidate) or candidate.before.endswith(")"):
        return []
    candidate = _without_next_figure(candidate)
    number = _number(candidate)
    signed_decimal = number.count(".") == 1 and number[1:].replace(".", "").isdigit()
    least = 8 if cued(candidate, _CUES) else 10
    if signed_decimal or candidate.after or len(digits_of(number)) < least:
        return []
    return [Part(0, len(candidate.text), _unless_made_up(candidate, 0.85))]


def _without_next_figure(candidate: Candidate) -> Candidate:
    """Drop the last groups where they cannot belong, as in `+44 20 7946 0321 24 hours a day`."""
    code = digits_of(candidate.text)[:3]
    longest = _LONGEST.get(code) or _LONGEST.get(code[:2]) or _LONGEST.get(code[:1], 15)
    while last := _LAST_GROUP.search(candidate.text):
        number = _number(candidate).replace("(0)", "")
        fits = len(digits_of(number)) <= longest and number.count("(") == number.count(")")
        shorter = candidate.text[: last.start()]
        if (fits and not candidate.after) or len(digits_of(shorter)) < 10:
            break
        candidate = Candidate(shorter, candidate.before, after="")
    return candidate


def _national(candidate: Candidate) -> float:
    number = _number(candidate)
    if not stands_alone(candidate) or candidate.before.endswith(("+", "$", "€", "£")):
        return 0.0
    if number.count("(") != number.count(")") or _OTHER_FIGURE.fullmatch(number):
        return 0.0
    # `call` is also a programmer's word, so a short bare figure needs a stronger cue.
    cues = _NAMES if number.isdigit() and len(number) < 10 else _CUES
    if not cued(candidate, cues, within=4) or cued(candidate, _OTHER_IDS, within=2):
        return 0.0
    return 0.0 if in_url(candidate) else _unless_made_up(candidate, 0.6)


PATTERNS = (
    Pattern("phone", _NORTH_AMERICAN, _north_american),
    Pattern("phone", _INTERNATIONAL, _international),
    Pattern("phone", _NATIONAL, _national),
)
