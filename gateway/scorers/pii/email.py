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
    r"(?:^|\.)(?:example\.[a-z.]+|example|test|invalid|local|localhost)$"
    r"|^(?:(?:your|my|some|the)-?(?:domain|company|site|website|email|app|org|business)\w*"
    r"|domain|company|test|sample|website|foo|bar|xyz|abc|acme|host|server)\.[a-z.]+$"
)
_MADE_UP_NAME = re.compile(
    r"(?:your|my)[._-]?(?:e?mail|name|user|address|account)[\w.-]*|you|user(?:name)?|name|email"
    r"|example|someone|recipient|sender|first(?:name)?[._]last(?:name)?|x{3,}|no-?reply"
)
_FILE_TYPES = frozenset({"png", "jpg", "jpeg", "gif", "svg", "webp", "js", "css", "service"})
_URL_LOGIN = re.compile(r"://[^\s/\"',]*\Z|\b(?:ssh|scp|sftp) \Z")


def _check(candidate: Candidate) -> list[Part]:
    address = candidate.text.lstrip("._%+'-")
    name, _, host = address.lower().partition("@")
    if not name or name == "git" or host.rpartition(".")[2] in _FILE_TYPES:
        return []
    if candidate.after in (":/", ":~") or _URL_LOGIN.search(preceding(candidate)):
        return []
    made_up = _MADE_UP_HOST.search(host[-_LONGEST_HOST:]) or _MADE_UP_NAME.fullmatch(name)
    end = len(candidate.text)
    return [Part(end - len(address), end, PLACEHOLDER if made_up else 0.9)]


PATTERNS = (Pattern("email", _ADDRESS, _check),)
