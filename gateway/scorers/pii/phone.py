"""Phone numbers: North American and international ones by shape, the rest after a cue word."""

import re

from gateway.scorers.patterns.pattern import Candidate, Pattern
from gateway.scorers.pii.context import (
    DASHES,
    PLACEHOLDER,
    RUNS_ON,
    SPACES,
    cued,
    digits_of,
    in_url,
    preceding,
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
_EXTENSION_AT_END = re.compile(r" ?e?x.*")
_OTHER_FIGURE = re.compile(
    r"(?:19|20)\d\d[.-]\d\d?[.-]\d\d?\b.*|\d\d?[.-]\d\d?[.-](?:19|20)\d\d\b.*"  # dates
    r"|(?:19|20)\d\d\D(?:19|20)\d\d|\d+\.\d+|\d{1,3}(?:\.\d{1,3}){3}|\d(?: \d)+|1[4-9]\d{8}(?:\d{3})?"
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


def _international(candidate: Candidate) -> float:
    number = _number(candidate)
    signed_decimal = number.count(".") == 1 and number[1:].replace(".", "").isdigit()
    if signed_decimal or not stands_alone(candidate) or preceding(candidate).endswith(")"):
        return 0.0
    if len(digits_of(number)) < 10 and not cued(candidate, _CUES):
        return 0.0
    return _unless_made_up(candidate, 0.85)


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
