"""Birth dates, bank accounts and passports: values that only a word beside them gives away."""

import re

from gateway.scorers.patterns.pattern import BOUNDARY, Candidate, Pattern
from gateway.scorers.pii import fields
from gateway.scorers.pii.context import digits_of, preceding, stands_alone

_MONTH = (
    r"(?i:jan|feb|fév|mar|mär|apr|avr|abr|ma[yi]|ju[nli]|aug|aoû|ago|sep|o[ck]t|nov|d[eéi][cz]|ene)"
    r"[a-zA-Zéû]*\.?"
)
_DAY = r"\d\d?(?:st|nd|rd|th|er|\.)?"
DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)|\d{4}年\d\d?月\d\d?日"
    rf"|{_DAY}[ -]?(?:of |de )?{_MONTH}(?:,?[ -]?(?:de )?\d{{4}}|-\d\d)?"
    rf"|{_MONTH} \d\d?(?:st|nd|rd|th)?\b(?:,? \d{{4}})?"
)
"""A date with its day and month, written so that RE2 and `re` read it alike."""
ACCOUNT = r"\d{2,}(?:[ -]\d{2,})*(?:-\d)?"
PASSPORT = r"[A-Z]{1,2} \d{6,8}|[A-Z0-9]{6,10}"

_CLAUSE = r"[^.\d\n]"
_BIRTH = re.compile(
    r"(?:\bborn\b|\bbirth ?(?:day|date)|\bdate of birth|\bd\.?o\.?b\b\.?|\bb-?day|\bgeboren"
    r"|(?<=\()b\.(?= \Z)"
    rf"|\bgeburts(?:tag|datum)|\bnée? le|\bnaissance|\bnaci\w+|\bnat[oa] il|出生|生日)"
    rf"{_CLAUSE}{{0,40}}\Z",
    re.IGNORECASE,
)
_BIRTH_AFTER = (
    r" (?:geboren|(?:as|is) (?:my|your|his|her|their) (?:date of birth|birth ?da(?:y|te)))"
)
_OTHER_EVENT = re.compile(
    r"\b(?:died|death|until|party|and|but|order\w*|admitted|joined)\b", re.IGNORECASE
)
_ADULTS_YEAR = re.compile(r"(?<!\d)(?:19[2-9]|200)\d(?!\d)|\A\d\d?/\d\d?/[4-9]\d\Z")
_UNCUED = 0.2
"""The score of a date with no cue, whose year could be that of an adult's birth."""
_CONSTRUCTED = r"\((\d{4}, ?\d\d?, ?\d\d?)\b"
_FIELD_AND_CONSTRUCTOR = re.compile(r"""(\w[\w -]*)[\\"']* ?[:=] ?(?:new )?[\w.:]*\(\Z""")
_BANK = re.compile(
    r"\b(?:(?:bank|checking|chequing|savings|current) account"
    r"|(?:account|acct\.?|a/c) ?(?:number|no\b\.?|#)"
    rf"|acct\b\.?|routing|aba\b|sort code|bsb\b|kontonummer){_CLAUSE}{{0,24}}\Z",
    re.IGNORECASE,
)
_NOT_BANK = re.compile(r"(?i:\baws\b|balance|[$€£]|\bhas\b|\bholds\b|phone|order|table)")
_PASSPORT = re.compile(
    rf"(?:passport|passeport|pasaporte|passaporto|reisepass|护照)(?:{_CLAUSE}|(?<=no)\.){{0,30}}\Z",
    re.IGNORECASE,
)


def _birth_date(candidate: Candidate) -> float:
    if candidate.after.startswith(" "):
        return 0.85
    cue = _BIRTH.search(preceding(candidate))
    if cue and not _OTHER_EVENT.search(cue[0]):
        return 0.85
    return _UNCUED if _ADULTS_YEAR.search(candidate.text) and stands_alone(candidate) else 0.0


def _constructed_date(candidate: Candidate) -> float:
    """A date as a program prints it, such as `dob=datetime.date(1987, 3, 14)`."""
    field = _FIELD_AND_CONSTRUCTOR.search(candidate.before)
    return 0.85 if field and fields.kind_of(field[1]) == "date_of_birth" else 0.0


def _account(candidate: Candidate) -> float:
    if not 6 <= len(digits_of(candidate.text)) <= 20 or not stands_alone(candidate):
        return 0.0
    before = preceding(candidate)
    if not _BANK.search(before) or _NOT_BANK.search(before[-28:]):
        return 0.0
    return 0.0 if re.fullmatch(r"\d{4}-\d\d-\d\d", candidate.text) else 0.8


def _passport(candidate: Candidate) -> float:
    numbered = len(digits_of(candidate.text)) >= 2
    return 0.85 if numbered and _PASSPORT.search(preceding(candidate)) else 0.0


PATTERNS = (
    Pattern("date_of_birth", rf"{BOUNDARY}({DATE})(?:{_BIRTH_AFTER}|\d)?", _birth_date),
    Pattern("date_of_birth", _CONSTRUCTED, _constructed_date),
    Pattern("bank_account", rf"{BOUNDARY}({ACCOUNT})(?:[A-Za-z]|[.,]\d)?", _account),
    Pattern("passport", rf"{BOUNDARY}({PASSPORT})\b", _passport),
)
