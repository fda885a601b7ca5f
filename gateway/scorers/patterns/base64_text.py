"""Finds base64 that holds text, which the scanner then searches with its other patterns."""

import base64
import re
import string

from gateway.scorers.patterns.pattern import BOUNDARY, Candidate, Pattern

MAX_DEPTH = 2
"""How many layers of base64 are taken off."""

_ALPHABET = string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/"
_ANY = r"[\w+/-]"
_ASCII = (*b"\t\n\r", *range(0x20, 0x7F))


def _one_of(values: set[int]) -> str:
    return f"[{''.join(_ALPHABET[value] for value in sorted(values))}]"


# Three ASCII characters, encoded. Few words, keys or images start with several such groups, so a
# stream does not hold them.
_FIRST = _one_of({byte >> 2 for byte in _ASCII})
_SECOND = _one_of({low << 4 | byte >> 4 for low in range(4) for byte in _ASCII})
_THIRD = _one_of({low << 2 | byte >> 6 for low in range(16) for byte in _ASCII})
_GROUP = _FIRST + _SECOND + _THIRD + _ANY
_LINES = rf"(?:{_ANY}{{40,}}\r?\n)*{_ANY}*"
_RUN = rf"{BOUNDARY}((?:{_GROUP}){{3}}(?:(?:{_GROUP}){{2}}{_LINES}|{_ANY}{{2,8}})={{0,2}})\w?"

_EDGE = r"(?:(?<![\w+/\\-])|(?<=\\[nrt]))"
ONE_LINE = re.compile(rf"{_EDGE}(?:{_GROUP}){{2}}{_ANY}{{0,2040}}={{0,2}}", re.ASCII)
"""Up to 2,048 characters of base64 on one line, in which to look for a copy of a known value."""
OPENING = re.compile(
    rf"{_EDGE}(?={_FIRST})(?:{_GROUP})?(?:{_FIRST}(?:{_SECOND}{_THIRD}?)?)?\Z", re.ASCII
)
"""The end of a text, if more text could make it a match of `ONE_LINE`."""


def decode(run: str) -> str:
    letters = "".join(run.split()).rstrip("=")
    whole_bytes = letters[: len(letters) - (len(letters) % 4 == 1)]
    return base64.urlsafe_b64decode(whole_bytes + "==").decode(errors="replace")


def _is_whole(candidate: Candidate) -> float:
    return float(not candidate.after or candidate.text.endswith("="))


PATTERN = Pattern("base64", _RUN, _is_whole)
"""Its matches are reported under the categories of what they hold."""
