"""Finds base64 that holds text, which the scanner then searches with its other patterns."""

import base64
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
_GROUP = (
    _one_of({byte >> 2 for byte in _ASCII})
    + _one_of({low << 4 | byte >> 4 for low in range(4) for byte in _ASCII})
    + _one_of({low << 2 | byte >> 6 for low in range(16) for byte in _ASCII})
    + _ANY
)
_LINES = rf"(?:{_ANY}{{40,}}\r?\n)*{_ANY}*"
_RUN = rf"{BOUNDARY}((?:{_GROUP}){{3}}(?:(?:{_GROUP}){{2}}{_LINES}|{_ANY}{{2,8}})={{0,2}})\w?"


def decode(run: str) -> str:
    letters = "".join(run.split()).rstrip("=")
    whole_bytes = letters[: len(letters) - (len(letters) % 4 == 1)]
    return base64.urlsafe_b64decode(whole_bytes + "==").decode(errors="replace")


def _is_whole(candidate: Candidate) -> float:
    return float(not candidate.after or candidate.text.endswith("="))


PATTERN = Pattern("base64", _RUN, _is_whole)
"""Its matches are reported under the categories of what they hold."""
