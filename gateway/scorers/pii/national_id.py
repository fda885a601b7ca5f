"""National identity and tax numbers, checked by `python-stdnum`.

A check digit lets one figure in ten through, so a number that is only digits also needs its name
shortly before it.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module

from gateway.scorers.patterns.pattern import BOUNDARY, Candidate, Pattern
from gateway.scorers.pii.context import (
    PLACEHOLDER,
    RUNS_ON,
    digits_of,
    in_url,
    names_another_id,
    preceding,
    stands_alone,
)

type Validator = Callable[[str], bool]

_MADE_UP = re.compile(r"(\d)\1+|0?12345678\d{0,4}|123456")
_NAME_WITHIN = 60


def _stdnum(name: str) -> Validator:
    """A validator from `stdnum`, whose module is imported when a candidate first needs it."""
    module = cache(lambda: import_module(f"stdnum.{name}"))
    return lambda number: bool(module().is_valid(number))


@cache
def _name_finder(names: str) -> re.Pattern[str]:
    return re.compile(f"(?i)(?<![a-z])(?:{names})(?:s|number|no)?(?![a-z])")


def _is_nino(number: str) -> bool:
    """A UK NINO has no check digit, but some letters and prefixes are never issued."""
    never_issued = number[:2] in ("BG", "GB", "KN", "NK", "NT", "TN", "ZZ")
    return not (never_issued or number[0] in "DFIQUV" or number[1] in "DFIOQUV")


_is_dni, _is_nie = _stdnum("es.dni"), _stdnum("es.nie")


@dataclass(frozen=True, slots=True)
class _Scheme:
    """One country's kind of number: its shape, its validity check and its names."""

    category: str
    shape: str
    is_valid: Validator
    names: str
    """A regex for what people call it."""
    telling: str = ""
    """A regex for the spellings that need no name."""

    def check(self, candidate: Candidate) -> float:
        text = candidate.text
        before = preceding(candidate)[-_NAME_WITHIN:]
        named = _name_finder(self.names).search(before)
        in_capitals = text[:-1] == text[:-1].upper() and (len(text) > 16 or not text.islower())
        if not named and not (self.telling and in_capitals and re.fullmatch(self.telling, text)):
            return 0.0
        if not stands_alone(candidate) or not self.is_valid(text.upper()):
            return 0.0
        if not named and (in_url(candidate) or names_another_id(candidate)):
            return 0.0
        if _MADE_UP.fullmatch(digits_of(text)):
            return PLACEHOLDER
        # Its own name outranks the looser cues of an SSN or a card with the same digits.
        return 0.97 if named else 0.8


_ANY = ".+"
_THREE_THREES = r"\d{3}[ .-]?\d{3}[ .-]?\d{3}"
_SCHEMES = (
    _Scheme("au_tfn", r"\d{3} ?\d{3} ?\d{2,3}", _stdnum("au.tfn"), "tfn|tax.file"),
    _Scheme("br_cpf", r"\d{3}\.?\d{3}\.?\d{3}-?\d\d", _stdnum("br.cpf"), "cpf", r".+\..+-.+"),
    _Scheme(
        "ca_sin", _THREE_THREES, _stdnum("ca.sin"), '(?-i:SIN|NAS)|sin(?=["_:])|social.insurance'
    ),
    _Scheme(
        "cn_resident_id",
        r"[1-8]\d{5}(?:19|20)\d\d[01]\d[0-3]\d{4}[\dXx]",
        _stdnum("cn.ric"),
        "身份证|身份證|resident|identity|id.card",
        _ANY,
    ),
    _Scheme(
        "de_tax_id",
        r"\d\d ?\d{3} ?\d{3} ?\d{3}",
        _stdnum("de.idnr"),
        r"steuer\w*|idnr|identifikationsnummer|tax.id\w*",
    ),
    _Scheme(
        "es_dni",
        r"(?:\d\d\.?\d{3}\.?\d{3}|[XYZ]-?\d{7})-?[A-Z]",
        lambda number: _is_dni(number.replace(".", "")) or _is_nie(number),
        "dni|nie|nif",
        r"\w{9}",
    ),
    _Scheme(
        "fr_nir",
        r"[12] ?\d\d ?\d\d ?(?:\d\d|2[AB]) ?\d{3} ?\d{3} ?\d\d",
        _stdnum("fr.nir"),
        "nir|insee|s[ée]cu|s[ée]curit[ée].sociale|social.security",
        r"\d \d\d \d\d .+",
    ),
    _Scheme(
        "in_aadhaar",
        r"[2-9]\d{3}[ -]?\d{4}[ -]?\d{4}",
        _stdnum("in_.aadhaar"),
        "aadha?ar|uidai|आधार",
    ),
    _Scheme("in_pan", r"[A-Z]{5}\d{4}[A-Z]", _stdnum("in_.pan"), "pan|permanent.account"),
    _Scheme(
        "it_fiscal_code",
        r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]",
        _stdnum("it.codicefiscale"),
        "codice.fiscale|fiscal.code",
        _ANY,
    ),
    _Scheme("kr_rrn", r"\d{6}-?[1-8]\d{6}", _stdnum("kr.rrn"), "rrn|resident|주민", r"\d{6}-\d{7}"),
    _Scheme("mx_curp", r"[A-Z]{4}\d{6}[HM][A-Z]{5}[A-Z\d]\d", _stdnum("mx.curp"), "curp", _ANY),
    _Scheme(
        "nl_bsn",
        rf"{_THREE_THREES}|\d{{4}}\.\d\d\.\d{{3}}",
        _stdnum("nl.bsn"),
        "bsn|burgerservicenummer|citizen.service",
    ),
    _Scheme("pl_pesel", r"\d{11}", _stdnum("pl.pesel"), "pesel"),
    _Scheme(
        "se_personnummer",
        r"(?:19|20)?\d{6}[+-]?\d{4}",
        _stdnum("se.personnummer"),
        "personnummer|personnr|personal.identity",
    ),
    _Scheme("uk_nhs", r"\d{3}[ -]?\d{3}[ -]?\d{4}", _stdnum("gb.nhs"), "nhs"),
    _Scheme(
        "uk_nino",
        r"[A-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D]",
        _is_nino,
        "nino|ni|national.insurance",
        r"\w\w \d\d \d\d \d\d \w",
    ),
)

PATTERNS = tuple(
    Pattern(scheme.category, f"{BOUNDARY}((?i:{scheme.shape})){RUNS_ON}", scheme.check)
    for scheme in _SCHEMES
)
