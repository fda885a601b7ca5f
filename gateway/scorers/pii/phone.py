"""Phone numbers: by their shape and their country's numbering plan, or beside a cue word.

Most replies hold no phone number, so `phonenumbers` is imported when a candidate first needs it.
"""

import re
from enum import IntEnum

from gateway.scorers.patterns.pattern import Candidate, Part, Pattern
from gateway.scorers.pii.context import (
    DASHES,
    PLACEHOLDER,
    RUNS_ON,
    SPACES,
    WRAP,
    digits_of,
    in_drawing,
    in_url,
    joined_to_previous,
    last_words,
    names_another_id,
    preceding,
    unwrapped,
    words,
)

_LABEL = r"(?: ?\(| ?- ?| )(?i:mobile|cell|fax|office|home|work|landline)\b"
"""Right context: the kind of line, as a signature or an address book gives it."""

_NAMES = words(
    "phone phones telephone tel mobile cell cellphone fax whatsapp landline hotline msisdn"
    " telefon telefonnummer rufnummer handy handynummer telefono teléfono móvil celular cellulare"
    " téléphone tél telefone telemóvel telefoon telefoonnummer телефон телефону тел هاتف"
)
_VERBS = words(
    "call calling dial dialed dialled sms texted reachable llame llama llámame llamar appelez"
    " appeler joindre anrufen erreichbar erreichen ligue chiama chiamami звоните позвоните"
)
# Sales are "reached" and functions are "called", so these need to lead up to the number.
_LOOSE_VERBS = words("calls called callback ring text contact contacted reach reached")
_CALLS = words("call calls called calling callback")
# Beside one of these, a call is a program's.
_PROGRAMMING = words(
    "tool function method api rpc grpc system syscall library recursive stack subroutine contract"
    " procedure async http return returns returned returning result results output outputs yields"
    " yielded produces produced prints printed gives gave took takes failed fails threw throws"
    " raised evaluates value count counter bytes offset argument arguments args param parameter"
    " hash duration latency ms ns pid handle pointer trace allocated allocates consumed code"
    " costs cost uses used timestamp size length sum total"
)
_LEADS_UP = words("at on to from via me us him her them text contact ring callback")
_TOPICS = words("answering message messages voicemail helpline")
_LINKS = words("number numbers no nr num is was are at on es est ist è é lautet")
_UNSPACED_NAME = re.compile(
    r"(?:电话|電話|手机|手機|致电|拨打|联系方式|携帯|連絡先|전화|휴대폰|연락처|โทร)\D{0,10}\Z"
)
_DIRECT_LABEL = re.compile(
    r"(?i)\b(?:(?:my|your|his|her|our|their) (?:new |direct |home |work )?number(?: is)?"
    r"|ph|mob|desk|office|contact (?:number|no))\W{1,6}\Z"
)
_LABELLED = re.compile(_LABEL)
_LETTER = re.compile(r"[^\W\d_]")
# A cue does not reach into the next sentence.
_SENTENCE_END = re.compile(r".*[a-z0-9]{4}[.!]\s+(?=[A-Z])", re.DOTALL)

# Countries whose national numbers start with 0, by calling code. The roomiest plans come first.
_TRUNK_ZERO = (49, 44, 33, 91, 81, 61, 31, 82, 86, 62, 41, 32, 46, 27, 90, 234)
_MOST_CODE_DIGITS = 3

_GAP = f"[.{SPACES}{DASHES}]"
_NEXT_DIGIT = rf"(?:\)?{_GAP}?\(?\d)"
_EXTENSION = r"(?:(?:x| ?[Ee]xt\.? ?)\d{1,6})?"
_AREA = rf"(?:\(\d{{3}}\){_GAP}?|\d{{3}}{_GAP})"
_AFTER = f"(?:{_LABEL}|{RUNS_ON})"

_NORTH_AMERICAN = rf"((?:(?:\+|00)?1{_GAP}?)?{_AREA}\d{{3}}{_GAP}\d{{4}}{_EXTENSION}){_AFTER}"
# A number under +1 has a fixed length, so a figure that follows it is not swallowed.
_INTERNATIONAL = (
    rf"((?:\(\+\d{{1,3}}\){_GAP}?\(?\d{_NEXT_DIGIT}{{6,12}}"
    rf"|\+(?:1{_NEXT_DIGIT}{{10}}|[2-9]{_NEXT_DIGIT}{{7,14}})){_EXTENSION}){RUNS_ON}"
)
_IN_A_ROW = rf"(?:0[1-9](?:{_GAP}?\d){{7,9}} )*"
_NATIONAL = rf"({_IN_A_ROW}\(?(?:0\d{{1,4}} ?/ ?)?\d{_NEXT_DIGIT}{{6,14}}{_EXTENSION}){_AFTER}"

_WRAPPED = rf"([+(\d]\d[\d() .-]{{0,14}}[\d)]{WRAP}\d\d[\d .-]{{0,12}}\d){RUNS_ON}"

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


class Cue(IntEnum):
    """How strongly the words around a figure say that it is a phone number."""

    NONE = 0
    PLACE = 1
    """The "at" or "on" that introduces a number."""
    TOPIC = 2
    """Talk of calls or messages."""
    VERB = 3
    NAME = 4


def _labelled(candidate: Candidate) -> bool:
    return _LABELLED.fullmatch(candidate.after) is not None


def _asks_for_a_call(recent: list[str]) -> bool:
    """Whether the words end as "if it fails, call" or "call me at" do, and "call stack at" not."""
    last = next((word for word in reversed(recent) if word not in _LEADS_UP), "")
    return last not in _PROGRAMMING and (last in _CALLS or recent[-1] in _LEADS_UP)


def _cue(candidate: Candidate) -> Cue:
    before = preceding(candidate)
    if not _LETTER.search(before):
        return Cue.TOPIC if _labelled(candidate) else Cue.NONE
    if _UNSPACED_NAME.search(before[-16:]) or _DIRECT_LABEL.search(before[-32:]):
        return Cue.NAME
    if ended := _SENTENCE_END.match(before):
        before = before[ended.end() :]
    # A word in the previous record, such as a carrier called "Mobile", says nothing of this one.
    recent = last_words(re.split(r"\},\s*(?=['\"]\Z)", before)[-1], 8)
    label = next((word for word in reversed(recent[-4:]) if word not in _LINKS), "")
    if label in _NAMES:
        return Cue.NAME
    if not _PROGRAMMING.isdisjoint(recent[-5:]) and not _asks_for_a_call(recent):
        recent = [word for word in recent if word not in _CALLS] or [""]
    if not _VERBS.isdisjoint(recent[-4:]) or not _NAMES.isdisjoint(recent[-6:]):
        return Cue.VERB
    if not _LOOSE_VERBS.isdisjoint(recent[-5:]) and recent[-1] in _LEADS_UP:
        return Cue.VERB
    if _labelled(candidate) or (not _TOPICS.isdisjoint(recent[-4:]) and "error" not in recent):
        return Cue.TOPIC
    if not before.endswith((" at ", " on ")):
        return Cue.NONE
    return Cue.PLACE if (_NAMES | _VERBS | _LOOSE_VERBS).isdisjoint(recent) else Cue.TOPIC


class PlanMatch(IntEnum):
    """How well a number fits a country's numbering plan."""

    NONE = 0
    LENGTH = 1
    """The country has numbers of this length."""
    ASSIGNED = 2
    """It also lies in a range that is in use."""


def fit_in(country: int, national: str) -> PlanMatch:
    import phonenumbers

    if not national.strip("0"):
        return PlanMatch.NONE
    # Italy's numbers keep their leading zero. Elsewhere it is a trunk prefix, which int() drops.
    keeps_zero = country == 39 and national[0] == "0"
    number = phonenumbers.PhoneNumber(country, int(national), italian_leading_zero=keeps_zero)
    length = phonenumbers.is_possible_number_with_reason(number)
    if length != phonenumbers.ValidationResult.IS_POSSIBLE:
        return PlanMatch.NONE
    return PlanMatch.ASSIGNED if phonenumbers.is_valid_number(number) else PlanMatch.LENGTH


def international_fit(digits: str) -> PlanMatch:
    """`digits` start with a country's calling code."""
    import phonenumbers

    for size in range(1, _MOST_CODE_DIGITS + 1):
        if (country := int(digits[:size])) in phonenumbers.COUNTRY_CODE_TO_REGION_CODE:
            return fit_in(country, digits[size:])
    return PlanMatch.NONE


def assigned_after_trunk_zero(digits: str) -> bool:
    return any(fit_in(country, digits) is PlanMatch.ASSIGNED for country in _TRUNK_ZERO)


def _number(text: str) -> str:
    return _EXTENSION_AT_END.sub("", text)


def _unless_made_up(digits: str, value: float) -> float:
    if _MADE_UP.fullmatch(digits):
        return PLACEHOLDER
    return _ORGANISATION if _TOLL_FREE.fullmatch(digits) else value


def _is_part_of_something(candidate: Candidate) -> bool:
    runs_on = bool(candidate.after) and not _labelled(candidate)
    tests = (joined_to_previous, in_url, names_another_id, in_drawing)
    return runs_on or any(test(candidate) for test in tests)


def _unless_part_of_something(candidate: Candidate, value: float) -> float:
    """This test is the slowest, so it comes last."""
    return value if value and not _is_part_of_something(candidate) else 0.0


def _north_american(candidate: Candidate) -> float:
    return _unless_part_of_something(candidate, _north_american_alone(candidate))


def _north_american_alone(candidate: Candidate) -> float:
    number, cue = _number(candidate.text), _cue(candidate)
    digits = digits_of(number)
    if cue >= Cue.VERB:
        return _unless_made_up(digits, 0.85)
    # Three figures with only spaces between them are more often a row of a table.
    spaced = number.replace(" ", "").isdigit()
    if digits[-10] in "01" or (spaced and not cue):
        return 0.0
    if fit_in(1, digits[-10:]) is PlanMatch.ASSIGNED:
        return _unless_made_up(digits, 0.75)
    return 0.0 if spaced else _unless_made_up(digits, 0.55)


def _international(candidate: Candidate) -> list[Part]:
    if joined_to_previous(candidate) or candidate.before.endswith(")"):
        return []
    text, fit = _without_next_figure(candidate)
    number = _number(text)
    digits = digits_of(number)
    signed_decimal = number.count(".") == 1 and number[1:].replace(".", "").isdigit()
    if signed_decimal and not (fit is PlanMatch.ASSIGNED and _cue(candidate) >= Cue.VERB):
        return []
    if candidate.after and text == candidate.text:
        return []
    if fit is PlanMatch.ASSIGNED and len(digits) >= 10:
        value = 0.9
    elif _cue(candidate) >= Cue.VERB:
        value = 0.85
    else:
        # Without a plan to vouch for it, a bare figure with a sign is more often arithmetic.
        value = 0.6 if len(digits) >= 10 and (fit or not number[1:].isdigit()) else 0.0
    # Under +8, the digits of a whole number can read like a toll-free line's.
    if value and digits[0] != "8":
        value = _unless_made_up(digits, value)
    return [Part(0, len(text), value)]


def _without_next_figure(candidate: Candidate) -> tuple[str, PlanMatch]:
    """Drop the last groups where they cannot belong, as in `+44 20 7946 0321 24 hours a day`."""
    text = candidate.text
    whole = not candidate.after
    while len(digits := digits_of(_number(text))) >= 8:
        if whole and text.count("(") == text.count(")") and (fit := international_fit(digits)):
            return text, fit
        if not (last := _LAST_GROUP.search(text)):
            break
        text, whole = text[: last.start()], True
    return candidate.text, PlanMatch.NONE


def _national(candidate: Candidate) -> list[Part]:
    """Numbers with only a space between them are one candidate, and share its cue."""
    parts, start = [], 0
    while first := _NEXT_NUMBER.match(candidate.text, start):
        value = _national_value(Candidate(first[0], candidate.before, ""))
        parts.append(Part(start, first.end(), value))
        start = first.end() + 1
    last = _without_aside(Candidate(candidate.text[start:], candidate.before, candidate.after))
    return [*parts, Part(start + last.start, start + last.end, last.value)]


def _without_aside(candidate: Candidate) -> Part:
    text, before, after = candidate
    # The bracket of an aside, as in "(020 7946 0321)" or "020 7946 0321 (24 hours)".
    start = int(text[0] == "(" and ")" not in text)
    end = len(text)
    if text.rfind("(") > max(text.rfind(")"), 0):
        end = len(text[: text.rfind("(")].rstrip(SPACES))
        after = ""
    return Part(start, end, _national_value(Candidate(text[start:end], before, after)))


def _national_value(candidate: Candidate) -> float:
    return _unless_part_of_something(candidate, _national_alone(candidate))


def _national_alone(candidate: Candidate) -> float:
    number = _number(candidate.text)
    if number.count("(") != number.count(")") or _OTHER_FIGURE.fullmatch(number):
        return 0.0
    if candidate.before.endswith(("+", "$", "€", "£")):
        return 0.0
    groups = _GROUP.findall(number)
    digits, cue = "".join(groups), _cue(candidate)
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
        return len(digits) >= 12 and international_fit(digits[2:]) is PlanMatch.ASSIGNED
    if digits[0] == "0":
        # Lottery draws and counted lists are pairs too, but in order.
        counting = len(groups) >= 5 and groups == sorted(groups)
        shaped = 9 <= len(digits) <= 12 and len(groups[0]) >= 2 and not counting
        return shaped and assigned_after_trunk_zero(digits)
    match [len(group) for group in groups]:
        case [3, 4, 4]:
            return digits[0] == "1" and fit_in(86, digits) is PlanMatch.ASSIGNED
        case [2, 4 | 5, 4]:
            return number[0] == "(" and fit_in(55, digits) is PlanMatch.ASSIGNED
        case [1, 3, 3, 2, 2]:
            return digits[0] == "8" and fit_in(7, digits[1:]) is PlanMatch.ASSIGNED
    return False


def _wrapped(candidate: Candidate) -> float:
    """A number on two lines, the first of which is too short to be one."""
    line = unwrapped(candidate)
    if not line or _is_part_of_something(line):
        return 0.0
    digits, first = digits_of(line.text), digits_of(candidate.text.splitlines()[0])
    if line.text[0] == "+":
        whole = international_fit(digits) is PlanMatch.ASSIGNED
        fits = whole and (len(first) < 10 or international_fit(first) is not PlanMatch.ASSIGNED)
    elif line.text[0] != "0":
        marked = len(digits) == 10 and (line.text[0] == "(" or _cue(line) >= Cue.VERB)
        fits = marked and len(first) < 7 and fit_in(1, digits) is PlanMatch.ASSIGNED
    else:
        cued = _cue(line) >= Cue.VERB and len(first) < 9 <= len(digits) <= 12
        fits = cued and assigned_after_trunk_zero(digits)
    return _unless_made_up(digits, 0.85) if fits else 0.0


PATTERNS = (
    Pattern("phone", _WRAPPED, _wrapped),
    Pattern("phone", _NORTH_AMERICAN, _north_american),
    Pattern("phone", _INTERNATIONAL, _international),
    Pattern("phone", _NATIONAL, _national),
)
