"""Payment card numbers: the Luhn check, and a network's prefix and length or a cue word."""

import re

from gateway.scorers.patterns.pattern import BOUNDARY, Candidate, Part, Pattern
from gateway.scorers.pii.context import (
    DASHES,
    SPACES,
    WRAP,
    cued,
    digits_of,
    in_drawing,
    in_url,
    joined_to_previous,
    names_another_id,
    unwrapped,
    words,
)

_GAP = f"(?:[{SPACES}{DASHES}]| [ -] ?)"
# The whole run of groups is taken, since a CVV or another card may stand beside the number.
_GROUPED = rf"\d{{4}}(?:{_GAP}\d{{3,6}}){{2,}}(?:{_GAP}\d\d?)?"
_DOTTED = r"\d{4}(?:\.\d{4}){3}"
_RUN = rf"{BOUNDARY}(\d{{12,19}}|{_GROUPED}|{_DOTTED})(?:[A-Za-z0-9]|\.\d)?"
_WRAPPED = rf"{BOUNDARY}(\d{{4}}(?:(?: |{WRAP})\d{{4,6}}){{2,3}})[A-Za-z0-9]?"
_IN_A_FORM = r"=(\d{4}(?:\+\d{4,6}){2,3})[A-Za-z0-9]?"

_NETWORKS = re.compile(
    r"4(?:\d{12}|\d{15}|\d{18})"  # Visa
    r"|(?:5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720)\d{12}"  # Mastercard
    r"|3[47]\d{13}"  # American Express
    r"|3(?:0[0-59]|[689]\d)\d{11}(?:\d\d)?|36\d{13,17}"  # Diners Club
    r"|35\d{14}|35(?:2[89]|[3-8]\d)\d{13,15}|(?:2131|1800)\d{11}"  # JCB
    r"|(?:6\d|5[06-8]|8[12])\d{14}"  # Discover, UnionPay, Maestro, RuPay, Elo, Hipercard
    r"|(?:6011|64[4-9]\d|6[25]\d\d|220[0-5]|506[01])\d{12,15}"  # longer ones, Mir and Verve
    r"|(?:50(?:18|20|38)|5893|6304|6759|676[1-3])\d{8,15}"  # Maestro
    r"|(?:9792|9704|9860|8600)\d{12}"  # Troy, Napas, Humo, Uzcard
)
_CUES = words(
    "card cards cc ccn credit debit visa mastercard amex maestro discover diners jcb unionpay uatp"
    " pan tarjeta carte carta cartão karte kreditkarte kartennummer карта карты"
)
_AFTER_SHORT_NUMBERS = re.compile(r"[(\[]\s*(?:-?\d{1,11},\s+){3,}-?\Z")
_GROUP = re.compile(r"[0-9]+")
_MOST_GROUPS = 5
_DOUBLED = str.maketrans("0123456789", "0246813579")


def _passes_luhn(digits: str) -> bool:
    return sum(map(int, digits[-1::-2] + digits[-2::-2].translate(_DOUBLED))) % 10 == 0


def _check(candidate: Candidate) -> list[Part]:
    if in_drawing(candidate) or (in_url(candidate) and not cued(candidate, _CUES, within=2)):
        return []
    has_cue = cued(candidate, _CUES)
    # A tenth of the long integers in a list such as `[1, 108, 27648, …]` pass the Luhn check.
    if not has_cue and candidate.text.isdigit() and _AFTER_SHORT_NUMBERS.search(candidate.before):
        return []
    if names_another_id(candidate) and not cued(candidate, _CUES, within=3):
        if candidate.text.isdigit() or len(digits_of(candidate.text)) > 19:
            return []
        has_cue = False
    groups = list(_GROUP.finditer(candidate.text))
    # A group that runs into its neighbour is part of something else.
    groups = groups[joined_to_previous(candidate) : len(groups) - bool(candidate.after)]
    parts = _network_cards(groups, has_cue)
    digits = "".join(group[0] for group in groups)
    if not parts and has_cue and _could_be_card(digits):
        return [Part(groups[0].start(), groups[-1].end(), 0.7)]
    return parts


def _could_be_card(digits: str) -> bool:
    # Timestamps start with 1, and a tenth of them pass the Luhn check. UATP's cards have 15 digits.
    timestamp = digits.startswith("1") and len(digits) != 15
    plausible = 12 <= len(digits) <= 19 and not timestamp and len(set(digits)) > 1
    return plausible and _passes_luhn(digits)


def _network_cards(groups: list[re.Match[str]], has_cue: bool) -> list[Part]:
    parts: list[Part] = []
    first = misses = 0
    # In a long row of figures some stretch passes by chance, so the search gives up early.
    while first < len(groups) and misses <= (_MOST_GROUPS if has_cue or parts else 1):
        for last in range(min(first + _MOST_GROUPS, len(groups)), first, -1):
            digits = "".join(group[0] for group in groups[first:last])
            if len(groups[first][0]) >= 4 and _NETWORKS.fullmatch(digits) and _passes_luhn(digits):
                parts.append(Part(groups[first].start(), groups[last - 1].end(), 0.95))
                first, misses = last, 0
                break
        else:
            first, misses = first + 1, misses + 1
    return parts


def _check_wrapped(candidate: Candidate) -> float:
    """Rows of a table look the same, so a card on two lines must not start the first of them."""
    line = unwrapped(candidate)
    in_a_sentence = re.search(r"[^\d\s] *\Z", candidate.before[-8:])
    if not line or not (in_a_sentence or cued(candidate, _CUES)):
        return 0.0
    return max((part.value for part in _check(line) if part[:2] == (0, len(line.text))), default=0)


def _check_in_a_form(candidate: Candidate) -> list[Part]:
    """A form writes each space as `+`."""
    return _check(candidate) if cued(candidate, _CUES, within=3) else []


PATTERNS = (
    Pattern("credit_card", _RUN, _check),
    Pattern("credit_card", _WRAPPED, _check_wrapped),
    Pattern("credit_card", _IN_A_FORM, _check_in_a_form),
)
