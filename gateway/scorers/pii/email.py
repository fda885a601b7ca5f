"""Email addresses, plain or spelled out: `ana at host dot com`, `ana[at]host[.]com`."""

import re

from gateway.scorers.patterns.pattern import BOUNDARY, Candidate, Part, Pattern
from gateway.scorers.pii.context import PLACEHOLDER, cued, in_url, preceding, words

# Scripts written without spaces are left out: a whole sentence would pass for a name.
_LETTERS = r"A-Za-z0-9\x{C0}-\x{24F}\x{370}-\x{52F}"
_ADDRESS = (
    rf"(?:\\[nrt])?([{_LETTERS}._%+'-]{{1,64}}@(?:[{_LETTERS}-]+\.)+[A-Za-z]{{2,}})(?::[\w~/]|\()?"
)

_LONGEST_HOST = 253
_MADE_UP_HOST = re.compile(
    r"(?:^|\.)(?:example\.[a-z.]+|example|test|invalid|local|localhost|localdomain|tld)$"
    r"|^(?:(?:your|my|some|the)-?(?:domain|company|site|website|email|app|org|business)\w*"
    r"|domain|company|test|sample|website|foo|bar|xyz|abc|acme|host|server)\.[a-z.]+$"
)
_MADE_UP_NAME = re.compile(
    r"(?:your|my)[._-]?(?:e?mail|name|user|address|account)[\w.-]*|you|user(?:name)?|name|email"
    r"|example|someone|recipient|sender|first(?:name)?[._]last(?:name)?|x{3,}|no-?reply"
    r"|do-?not-?reply|(?:sender|recipient|receiver)[._-]?e?mail|user\d"
)
# Each of these is real on its own. Together they are a template's.
_STOCK_NAME = re.compile(r"(?:john|jane|j)[._]?(?:doe|smith)?|alice|bob|test\d*|admin|info|foo|abc")
_STOCK_HOSTS = frozenset({"email.com", "mail.com", "doe.com", "address.com", "provider.com"})
# File types, systemd's units, private networks, and what a matrix product's right side ends with.
_NOT_DOMAINS = words(
    "png jpg jpeg gif svg webp avif pdf js css json yaml yml txt html ts tsx jsx conf patch tgz"
    " service socket timer target mount slice scope device path internal lan svc cluster"
    " weight weights bias grad shape transpose reshape conj inv view values matrix float cuda"
)
_NOT_A_MAILBOX = re.compile(
    r"@(?:self|this|cls|np|jnp|torch|tf|numpy)\.(?!(?:com|org|net|edu|io|[a-z]{2})$)"
    r"|[@.](?:gserviceaccount\.com|amazonaws\.com|cloudapp\.azure\.com|database\.azure\.com"
    r"|database\.windows\.net|calendar\.google\.com)$"
    r"|[\d-].*@(?:openssh\.(?:com|org)|libssh\.org|ssh\.com|lysator\.liu\.se)$"
    r"|^(?:zlib|hardlink|statvfs|fsync|keepalive|limits)@openssh\.com$"
    r"|^(?:ec2-user|ubuntu|azureuser|centos)@|@v?\d+\.\d+\.[a-z\d.-]*[a-z]{4,}$"
)
_URL_LOGIN = re.compile(
    r"""://[^\s/"',]*\Z|\b(?:ssh|scp|sftp|ssh-copy-id|mosh|autossh) (?:-\w \S+ |-\w+ )*\Z"""
    r"|(?i:message-id|in-reply-to|content-id): ?<\Z|\bcid:\Z"
)
_PRODUCT = re.compile(r"[a-z_]\w{0,7}@\w+\.(?!(?:com|org|net|edu|gov|[a-z]{2})$)[a-z]+")
_CREDIT = re.compile(
    r"(?:Copyright (?:\([cC]\)|©|\d{4})|:copyright:|SPDX-FileCopyrightText:"
    r"|__(?:author|email|maintainer|contact|credits)\w* ?=|(?:author|maintainer)_email ?="
    r"|Contributed by |(?:\A|\n) *# (?:\w+ )?(?i:written|reported|contributed) by "
    r"|@author\b|\.\. \w*author::|(?:\A|\n) *(?:#|//|/?\*) ?:?(?i:authors?|maintainers?) ?:)"
    r"[^\n]*(?:\n *# {3,}[^\n]*)*\Z"
)
_PUBLISHED = 0.4
"""The score of an address that its owner put in a source file's credits, for anyone to read."""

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


def _address_value(address: str) -> float:
    name, _, host = address.lower().partition("@")
    stock = _STOCK_NAME.fullmatch(name) and host in _STOCK_HOSTS
    made_up = stock or _MADE_UP_HOST.search(host[-_LONGEST_HOST:]) or _MADE_UP_NAME.fullmatch(name)
    return PLACEHOLDER if made_up else 0.9


def _check(candidate: Candidate) -> list[Part]:
    address = candidate.text.lstrip("._%+'-")
    name, _, host = address.lower().partition("@")
    if not name or name == "git" or host.rpartition(".")[2] in _NOT_DOMAINS:
        return []
    in_a_formula = candidate.after == "(" or candidate.before.endswith((" = ", "return "))
    if _NOT_A_MAILBOX.search(f"{name}@{host[-_LONGEST_HOST:]}") or (
        in_a_formula and _PRODUCT.fullmatch(address.lower())
    ):
        return []
    if candidate.after in (":/", ":~") or _URL_LOGIN.search(preceding(candidate)):
        return []
    end = len(candidate.text)
    return [Part(end - len(address), end, _value_in_place(address, candidate))]


def _value_in_place(address: str, candidate: Candidate) -> float:
    value = _address_value(address)
    return min(value, _PUBLISHED) if _CREDIT.search(preceding(candidate)) else value


def plain(text: str) -> str:
    return _DOT_SIGN.sub(".", _AT_SIGN.sub("@", text))


def _check_spelled(candidate: Candidate) -> list[Part]:
    text = candidate.text
    signs = list(_AT_SIGN.finditer(text))
    for index in reversed(range(len(signs))):
        start = signs[index - 1].end() if index else 0
        end = signs[index + 1].start() if index + 1 < len(signs) else len(text)
        part = Candidate(text[start:end], candidate.before + text[:start], "")
        address = plain(part.text)
        if address == part.text:  # not disguised, so it is the plain detector's
            return []
        if _is_address(part, address.lower(), signs[index][0]):
            return [Part(start, end, min(_value_in_place(address, part), 0.8))]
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


PATTERNS = (
    Pattern("email", _ADDRESS, _check),
    Pattern("email", f"{BOUNDARY}({_CHAIN})", _check_spelled, plain),
)
