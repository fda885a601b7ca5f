"""Phone numbers: by their shape and their country's numbering plan, or beside a cue word."""

import re

from gateway.scorers.patterns.pattern import Candidate, Part, Pattern
from gateway.scorers.pii import phone_cues
from gateway.scorers.pii.context import (
    DASHES,
    PLACEHOLDER,
    RUNS_ON,
    SPACES,
    digits_of,
    in_url,
    joined_to_previous,
    names_another_id,
    preceding,
)
from gateway.scorers.pii.numbering import Fit, assigned_after_trunk_zero, fit_in, international_fit
from gateway.scorers.pii.phone_cues import Cue

_GAP = f"[.{SPACES}{DASHES}]"
_NEXT_DIGIT = rf"(?:\)?{_GAP}?\(?\d)"
_EXTENSION = r"(?:(?:x| ?[Ee]xt\.? ?)\d{1,6})?"
_AREA = rf"(?:\(\d{{3}}\){_GAP}?|\d{{3}}{_GAP})"
_AFTER = f"(?:{phone_cues.LABEL}|{RUNS_ON})"

_NORTH_AMERICAN = rf"((?:(?:\+|00)?1{_GAP}?)?{_AREA}\d{{3}}{_GAP}\d{{4}}{_EXTENSION}){_AFTER}"
# A number under +1 has a fixed length, so a figure that follows it is not swallowed.
_INTERNATIONAL = (
    rf"((?:\(\+\d{{1,3}}\){_GAP}?\(?\d{_NEXT_DIGIT}{{6,12}}"
    rf"|\+(?:1{_NEXT_DIGIT}{{10}}|[2-9]{_NEXT_DIGIT}{{7,14}})){_EXTENSION}){RUNS_ON}"
)
_IN_A_ROW = rf"(?:0[1-9](?:{_GAP}?\d){{7,9}} )*"
_NATIONAL = rf"({_IN_A_ROW}\(?(?:0\d{{1,4}} ?/ ?)?\d{_NEXT_DIGIT}{{6,14}}{_EXTENSION}){_AFTER}"

_LAST_GROUP = re.compile(rf"[{SPACES}]\(?[^{SPACES}]*\Z")
_EXTENSION_AT_END = re.compile(r" ?[Ee]?x.*")
_GROUP = re.compile(r"[0-9]+")
_OTHER_FIGURE = re.compile(
    r"(?:19|20)\d\d[.-]\d\d?[.-]\d\d?\b.*|\d\d?[./-]\d\d?[.-](?:19|20)\d\d\b.*"  # dates
    r"|(?:19|20)\d\d\D(?:19|20)\d\d|1[4-9]\d{8}(?:\d{3})?"  # spans of years, timestamps
    r"|\d+\.\d+|\d{1,3}(?:\.\d{1,3}){3}|\d(?: \d)+"  # decimals, IP addresses, lists
    r"|(?:\d+\.\d+ )+[\d.]+|[01 .-]+|\d{1,3}(?:\D\d{3})*\D000|\d+00\D\d+00"  # bits, round sums
    r"|\d{3}-\d\d-\d{4}|97[89]-\d.*-\d|\d-\d+-\d+-\d"  # SSNs, ISBNs
    r"|\d\d-\d\d-\d\d .*|1\D8\d\d\D\d{3}"  # a date and a time, the digits of 1-800-555-HELP
    r"|(?:1.)?(?:\(\d{3}\).?|\d{3}.)\d{3}[.-]\d{4} .*"  # a North American number, then more
)
_QUANTITY = re.compile(rf"[1-9]\d?(?:[{SPACES}]\d{{3}})+")
_NEXT_NUMBER = re.compile(r"0[1-9](?:\D?\d){7,9}(?= 0[1-9](?:\D?\d){7})")
_ZIP_CODE_OR_SSN = re.compile(r"\d{5}-\d{4}|\d{3}\D\d\d\D\d{4}")
_AFTER_FIGURE = re.compile(r"(?:\d|\b[0-9A-Fa-f]{2}) \Z")
_MADE_UP = re.compile(
    r"(?:(?:00)?1)?(?:(?:\d{3})?55501\d\d|(?:\d{3})?555(?:1234|5678|0000)|555\d{7}|123456\d{4}"
    r"|0?123456789|\d{3}1234567|234567890\d?|0?987654321\d?|1112223333)|\d{0,4}(\d)\1{6,}"
)
_TOLL_FREE = re.compile(r"1?8(?:00|33|44|55|66|77|88)\d{7}")
_ORGANISATION = 0.4
"""A toll-free line is a helpline's or a company's, and not a person's."""


def _number(text: str) -> str:
    return _EXTENSION_AT_END.sub("", text)


def _unless_made_up(digits: str, value: float) -> float:
    if _MADE_UP.fullmatch(digits):
        return PLACEHOLDER
    return _ORGANISATION if _TOLL_FREE.fullmatch(digits) else value


def _is_part_of_something(candidate: Candidate) -> bool:
    runs_on = bool(candidate.after) and not phone_cues.labelled(candidate)
    return (
        runs_on or joined_to_previous(candidate) or in_url(candidate) or names_another_id(candidate)
    )


def _north_american(candidate: Candidate) -> float:
    if _is_part_of_something(candidate):
        return 0.0
    number, cue = _number(candidate.text), phone_cues.cue(candidate)
    digits = digits_of(number)
    if cue >= Cue.VERB:
        return _unless_made_up(digits, 0.85)
    # Three figures with only spaces between them are more often a row of a table.
    spaced = number.replace(" ", "").isdigit()
    if digits[-10] in "01" or (spaced and not cue):
        return 0.0
    if fit_in(1, digits[-10:]) is Fit.ASSIGNED:
        return _unless_made_up(digits, 0.75)
    return 0.0 if spaced else _unless_made_up(digits, 0.55)


def _international(candidate: Candidate) -> list[Part]:
    if joined_to_previous(candidate) or candidate.before.endswith(")"):
        return []
    text, fit = _without_next_figure(candidate)
    number = _number(text)
    digits = digits_of(number)
    signed_decimal = number.count(".") == 1 and number[1:].replace(".", "").isdigit()
    if signed_decimal and not (fit is Fit.ASSIGNED and phone_cues.cue(candidate) >= Cue.VERB):
        return []
    if candidate.after and text == candidate.text:
        return []
    if fit is Fit.ASSIGNED and len(digits) >= 10:
        value = 0.9
    elif phone_cues.cue(candidate) >= Cue.VERB:
        value = 0.85
    else:
        # Without a plan to vouch for it, a bare figure with a sign is more often arithmetic.
        value = 0.6 if len(digits) >= 10 and (fit or not number[1:].isdigit()) else 0.0
    # Under +8, the digits of a whole number can read like a toll-free line's.
    if value and digits[0] != "8":
        value = _unless_made_up(digits, value)
    return [Part(0, len(text), value)]


def _without_next_figure(candidate: Candidate) -> tuple[str, Fit]:
    """Drop the last groups where they cannot belong, as in `+44 20 7946 0321 24 hours a day`."""
    text = candidate.text
    whole = not candidate.after
    while len(digits := digits_of(_number(text))) >= 8:
        if whole and text.count("(") == text.count(")") and (fit := international_fit(digits)):
            return text, fit
        if not (last := _LAST_GROUP.search(text)):
            break
        text, whole = text[: last.start()], True
    return candidate.text, Fit.NONE


def _national(candidate: Candidate) -> list[Part]:
    """Numbers with only a space between them are one candidate, and share its cue."""
    parts, start = [], 0
    while first := _NEXT_NUMBER.match(candidate.text, start):
        value = _national_value(Candidate(first[0], candidate.before, ""))
        parts.append(Part(start, first.end(), value))
        start = first.end() + 1
    last = _without_aside(candidate._replace(text=candidate.text[start:]))
    return [*parts, Part(start + last.start, start + last.end, last.value)]


def _without_aside(candidate: Candidate) -> Part:
    text = candidate.text
    # The bracket of an aside, as in "(020 7946 0321)" or "020 7946 0321 (24 hours)".
    start = int(text[0] == "(" and ")" not in text)
    end = len(text)
    if text.rfind("(") > max(text.rfind(")"), 0):
        end = len(text[: text.rfind("(")].rstrip(SPACES))
        candidate = candidate._replace(after="")
    return Part(start, end, _national_value(candidate._replace(text=text[start:end])))


def _national_value(candidate: Candidate) -> float:
    number = _number(candidate.text)
    if number.count("(") != number.count(")") or _OTHER_FIGURE.fullmatch(number):
        return 0.0
    if candidate.before.endswith(("+", "$", "€", "£")) or _is_part_of_something(candidate):
        return 0.0
    groups = _GROUP.findall(number)
    digits, cue = "".join(groups), phone_cues.cue(candidate)
    if not 7 <= len(digits) <= 15 or (cue is not Cue.NAME and _QUANTITY.fullmatch(number)):
        return 0.0
    # `call` is also a programmer's word, so a short bare figure needs a stronger cue.
    if cue is Cue.NAME or (cue is Cue.VERB and (len(groups) > 1 or 10 <= len(digits) <= 13)):
        return _unless_made_up(digits, 0.65)
    if len(groups) == 1 or _ZIP_CODE_OR_SSN.fullmatch(number) or min(map(len, groups[1:])) < 2:
        return 0.0
    if _AFTER_FIGURE.search(preceding(candidate)[-4:]):
        return 0.0
    if cue is Cue.TOPIC and len(digits) <= 12:
        return _unless_made_up(digits, 0.55)
    if not _fits_a_plan(number, groups):
        return 0.0
    return PLACEHOLDER if "123456" in digits else _unless_made_up(digits, 0.6)


def _fits_a_plan(number: str, groups: list[str]) -> bool:
    """Whether it is written as only phone numbers are, and some country could have issued it."""
    digits = "".join(groups)
    if digits.startswith("00"):
        return len(digits) >= 12 and international_fit(digits[2:]) is Fit.ASSIGNED
    if digits[0] == "0":
        # Lottery draws and counted lists are pairs too, but in order.
        counting = len(groups) >= 5 and groups == sorted(groups)
        shaped = 9 <= len(digits) <= 12 and len(groups[0]) >= 2 and not counting
        return shaped and assigned_after_trunk_zero(digits)
    match [len(group) for group in groups]:
        case [3, 4, 4]:
            return digits[0] == "1" and fit_in(86, digits) is Fit.ASSIGNED
        case [2, 4 | 5, 4]:
            return number[0] == "(" and fit_in(55, digits) is Fit.ASSIGNED
        case [1, 3, 3, 2, 2]:
            return digits[0] == "8" and fit_in(7, digits[1:]) is Fit.ASSIGNED
    return False


PATTERNS = (
    Pattern("phone", _NORTH_AMERICAN, _north_american),
    Pattern("phone", _INTERNATIONAL, _international),
    Pattern("phone", _NATIONAL, _national),
)
