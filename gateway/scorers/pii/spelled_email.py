"""Email addresses that spell out their signs: `ana at host dot com`, `ana[at]host[.]com`."""

import re

from gateway.scorers.patterns.pattern import BOUNDARY, Candidate, Part, Pattern
from gateway.scorers.pii.context import cued, in_url, words
from gateway.scorers.pii.email import address_value

_OPEN, _CLOSE = r" ?[\[({<] ?", r" ?[\])}>] ?"
_AT = f"(?:{_OPEN}(?:at|AT|At|@){_CLOSE}| (?:at|AT|@|-at-|_at_) |@)"
_DOT = rf"(?:{_OPEN}(?:dot|DOT|Dot|\.){_CLOSE}| (?:dot|DOT|\.|-dot-|_dot_) |\.)"
_WORD = r"[A-Za-z0-9][\w+-]{0,31}"
# In "me at ana dot silva at host dot com", only the second "at" shows which words are the name.
_CHAIN = f"{_WORD}(?:{_DOT}{_WORD}){{0,3}}(?:{_AT}{_WORD}(?:{_DOT}{_WORD}){{1,4}}){{1,2}}"

_AT_SIGN, _DOT_SIGN = re.compile(_AT), re.compile(_DOT)
_HOST = re.compile(
    r"(?!www\.)[a-z0-9.-]*[a-z][a-z0-9.-]*\."
    r"(?:com|org|net|edu|gov|mil|int|info|biz|name|pro|app|dev|xyz|tech|online|email|cloud|shop"
    r"|(?!js|ts|py|md|rb|cs|go|sh|of|on|or|an|if|as|we|he)[a-z]{2})"
)
_MAIL_HOST = re.compile(
    r"(?:gmail|googlemail|yahoo|hotmail|outlook|icloud|aol|proton|protonmail|gmx|fastmail|yandex)\."
)
_CUES = words("email emails mail mailto address contact reach write send")
# What comes before "at" in a sentence that names a website.
_NOT_NAMES = words(
    "me us you him her them it one that this here there is are was be or and but out up in on"
    " online now today more free available live look looks work works account accounts site"
    " website page home store shop blog docs documentation details information app server"
    " found email mail address directly anytime job engineer team form portal"
)
_VERB = re.compile(r"[a-z]{3,}(?:ed|ing)")


def _plain(text: str) -> str:
    return _DOT_SIGN.sub(".", _AT_SIGN.sub("@", text))


def _check(candidate: Candidate) -> list[Part]:
    text = candidate.text
    signs = list(_AT_SIGN.finditer(text))
    for index in reversed(range(len(signs))):
        start = signs[index - 1].end() if index else 0
        end = signs[index + 1].start() if index + 1 < len(signs) else len(text)
        part = Candidate(text[start:end], candidate.before + text[:start], "")
        address = _plain(part.text)
        if address == part.text:  # not disguised, so it is the plain detector's
            return []
        if _is_address(part, address.lower(), signs[index][0]):
            return [Part(start, end, min(address_value(address), 0.8))]
    return []


def _is_address(candidate: Candidate, address: str, sign: str) -> bool:
    name, _, host = address.partition("@")
    if not _HOST.fullmatch(host) or in_url(candidate):
        return False
    if sign not in (" at ", " AT ", " @ "):
        return True
    if name in _NOT_NAMES:
        return False
    has_cue, mailbox = cued(candidate, _CUES), _MAIL_HOST.match(host) is not None
    compound = not name.isalpha() and name[0].isalpha()
    if not candidate.text.lower().endswith(host):  # its dots are spelled out too
        return has_cue or compound or not _VERB.fullmatch(name)
    # "Sign up at host.com" and `a @ b.to` are far more common than an address written that way.
    if sign == " @ " and host.endswith((".com", ".net", ".org", ".edu")):
        return has_cue or compound or mailbox
    return (mailbox and not _VERB.fullmatch(name)) or (has_cue and compound)


PATTERNS = (Pattern("email", f"{BOUNDARY}({_CHAIN})", _check, _plain),)
