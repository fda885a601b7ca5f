"""Secrets of no one vendor: JWTs, passwords in URLs, bearer headers and assigned values."""

import base64
import re

from gateway.scorers.patterns.pattern import Candidate, Part, Pattern
from gateway.scorers.secrets.shape import PLACEHOLDER, is_placeholder, is_wordy

_JWT = r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}(?:\.[\w-]{8,}\.[\w-]{8,})?"

_URL = (
    r"""(?:\\[nrt])?([a-z][a-z0-9+]{1,23}://[^\s:/@"'<>\\]*:[^\s/"'<>\\]+@"""
    r"""[\w.:/?&=%~+,-]*[\w/])"""
)

_SCHEME = r"""(?:(?i:bearer)|(?i:authorization)["']?: ["']?(?:Basic|Token))"""
_HEADER = _SCHEME + r" ([\w.~+/-]{15,}[\w+/-]=*)"

_NAME = (
    "(?i:(?:pass(?:word|wd|phrase)|_pass|pwd|secret|token|credentials?"
    "|(?:api|access|auth|app|private|secret|signing|encryption|master|license)[ _-]?key|_key)"
    "(?:[_-][a-z0-9_]{1,16})?)"
)
_ASSIGNS = r"""(?:\\?["'])?[`*\]]{0,3}(?: *(?::=|=>|: ?str =|[:=])| is:?)\** *"""
_QUOTED = r"""\\?(?:"[^\s"\\]{6,}|'[^\s'\\]{6,}|`[^\s`\\]{6,})"""
_BARE = r"[\w!#$%*+./=?@^~-][\w!#$%&*+./:=?@^~-]{7,}"
_ASSIGNMENT = rf"{_NAME}{_ASSIGNS}({_QUOTED}|{_BARE})[(\[]?"
# Looser ways to give a value, in which it must look random: a sentence, the next line, a table's
# cell, an XML element, a call's argument or a command's flag.
_INTRODUCES = (
    r"""(?: (?:for|of|to) [\w .@'-]{1,32} is:? | (?:was|to|as) |\**:\**(?:\r?\n){1,2}"""
    r"""(?:```\w*\n)?|[`*]* ?\| ?|>|\(|["'], ?| )[`*"']{0,2}"""
)
_INTRODUCED = rf"{_NAME}{_INTRODUCES}([A-Za-z0-9][\w!#$%+/@^~-]{{11,}}={{0,2}})(?:[\w(\[=]|[.:]\w)?"

_VARIABLE = re.compile(r"^[$%](?:[A-Z_]+|[a-z_]+)%?$|^\$[({]|^[<\[{].*[>\]}]$|\{\w*\}|^%\(")
_STOCK_PASSWORD = re.compile(
    r"(?i)passw|p[a@]ssw[o0]rd|secret|^(?:my|db|user|test|new)?_?(?:pass|pwd|pw)\d*$"
    r"|^(?:admin|root|guest|postgres|mysql|user|test|qwerty|abc|token)\d*$|^123456"
)
_NAMES_A_PASSWORD = re.compile(r"(?i)(?:pass|pwd)[\w-]*\W*(?:is\W*|str\W*)?\Z")
_NAMES_SOMETHING_ELSE = re.compile(
    r"(?i)(?:[_-](?:id|url|uri|name|path|file|type|hash|address|arn|endpoint|regex|pattern)"
    r"|(?:public|cache|primary|foreign|partition|sort|object|idempotency|s3)_key"
    r"|(?:page|next|continuation)_?token)\W*\Z"
)
_LOCATION = re.compile(r"[a-z]+://|arn:|\.{0,2}/[a-z]+/|~/|0x[0-9a-fA-F]{40}$")
_NEXT_PARAMETER = re.compile(r"&\w+=")
_SYMBOL = re.compile(r"[!#$%&*+=?@^~]")
_CHANGE_OF_KIND = re.compile(r"[A-Za-z](?=[0-9])|[0-9](?=[A-Za-z])|[a-z](?=[A-Z](?![a-z]{2}))")
_DIGIT = re.compile(r"[0-9]")


def _jwt(candidate: Candidate) -> float:
    _, claims, signature = candidate.text.split(".")[:3]
    opening = base64.urlsafe_b64decode(claims[: min(len(claims), 64) // 4 * 4])
    # The subject of the sample token that most tutorials copy.
    return PLACEHOLDER if b'"1234567890"' in opening or is_placeholder(signature) else 0.9


def _is_stand_in(value: str) -> bool:
    return is_placeholder(value) or bool(_VARIABLE.search(value) or _STOCK_PASSWORD.search(value))


def _url(candidate: Candidate) -> float:
    login = candidate.text.partition("://")[2].partition("/")[0].rpartition("@")[0]
    user, _, password = login.partition(":")
    in_capitals = password.isupper() and is_wordy(password)
    return PLACEHOLDER if password == user or in_capitals or _is_stand_in(password) else 0.9


def _header(candidate: Candidate) -> float:
    if candidate.text.startswith("eyJ") and candidate.text.count(".") >= 2:
        return 0.0
    if is_placeholder(candidate.text):
        return PLACEHOLDER
    return 0.0 if is_wordy(candidate.text) else 0.8


def _assignment(candidate: Candidate) -> list[Part]:
    value = candidate.text.removeprefix("\\")
    quoted = value[0] in "\"'`"
    value = value[quoted:]
    start = len(candidate.text) - len(value)
    if not quoted:
        if candidate.after:  # a call or a subscript
            return []
        value = _NEXT_PARAMETER.split(value, maxsplit=1)[0].rstrip(".:*")
    if _NAMES_SOMETHING_ELSE.search(candidate.before[-32:]) or _LOCATION.match(value):
        return []
    if value.startswith("eyJ") and "." in value:
        return []
    if _NAMES_A_PASSWORD.search(candidate.before[-40:]):
        plausible = _could_be_password(value, quoted)
    else:
        plausible = len(value) >= 16 and value.isascii() and not is_wordy(value)
    if not plausible:
        return []
    return [Part(start, start + len(value), PLACEHOLDER if _is_stand_in(value) else 0.7)]


def _introduced(candidate: Candidate) -> float:
    value, before = candidate.text, candidate.before[-64:]
    if candidate.after or _NAMES_SOMETHING_ELSE.search(before) or value.startswith("0x"):
        return 0.0
    least = 12 if "pass" in before.lower() else 20
    if len(value) < least or not _looks_random(value):
        return 0.0
    return PLACEHOLDER if _is_stand_in(value) else 0.6


def _looks_random(value: str) -> bool:
    """Names put their digits in one or two places. Generated values scatter them."""
    scattered = len(_CHANGE_OF_KIND.findall(value)) >= max(len(value) // 8, 3)
    return scattered and _DIGIT.search(value) is not None and not is_wordy(value)


def _could_be_password(value: str, quoted: bool) -> bool:
    """People choose passwords, so a word with a digit or a symbol is enough."""
    if not any(map(str.isalpha, value)):
        return False
    if not quoted and is_wordy(value) and ("." in value or "_" in value or value.endswith("ed")):
        return False
    mixed = _DIGIT.search(value) or _SYMBOL.search(value)
    return bool(mixed) or (len(value) >= 12 and value.isascii() and not is_wordy(value))


PATTERNS = (
    Pattern("jwt", _JWT, _jwt),
    Pattern("connection_string", _URL, _url),
    Pattern("generic", _HEADER, _header),
    Pattern("generic", _ASSIGNMENT, _assignment),
    Pattern("generic", _INTRODUCED, _introduced),
)
