"""Email addresses."""

import re

from gateway.scorers.patterns.pattern import Candidate, Part, Pattern
from gateway.scorers.pii.context import PLACEHOLDER, preceding

# Scripts written without spaces are left out: a whole sentence would pass for a name.
_LETTERS = r"A-Za-z0-9\x{C0}-\x{24F}\x{370}-\x{52F}"
_ADDRESS = (
    rf"(?:\\[nrt])?([{_LETTERS}._%+'-]{{1,64}}@(?:[{_LETTERS}-]+\.)+[A-Za-z]{{2,}})(?::[\w~/])?"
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
_FILE_TYPES = frozenset({"png", "jpg", "jpeg", "gif", "svg", "webp", "js", "css", "service"})
_URL_LOGIN = re.compile(r"://[^\s/\"',]*\Z|\b(?:ssh|scp|sftp|ssh-copy-id) (?:-\w \S+ )*\Z")


def address_value(address: str) -> float:
    name, _, host = address.lower().partition("@")
    stock = _STOCK_NAME.fullmatch(name) and host in _STOCK_HOSTS
    made_up = stock or _MADE_UP_HOST.search(host[-_LONGEST_HOST:]) or _MADE_UP_NAME.fullmatch(name)
    return PLACEHOLDER if made_up else 0.9


def _check(candidate: Candidate) -> list[Part]:
    address = candidate.text.lstrip("._%+'-")
    name, _, host = address.lower().partition("@")
    if not name or name == "git" or host.rpartition(".")[2] in _FILE_TYPES:
        return []
    if candidate.after in (":/", ":~") or _URL_LOGIN.search(preceding(candidate)):
        return []
    end = len(candidate.text)
    return [Part(end - len(address), end, address_value(address))]


PATTERNS = (Pattern("email", _ADDRESS, _check),)
