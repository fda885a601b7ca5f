"""PEM, OpenSSH and PGP private keys.

A block goes on for as long as its lines look like a key's, so it needs no END marker, and a header
that prose merely mentions is let go at the next word.
"""

import re

from gateway.scorers.patterns.pattern import Candidate, Part, Pattern
from gateway.scorers.secrets.shape import PLACEHOLDER, is_wordy

_LABEL = "(?:[A-Z0-9]+ ){0,3}PRIVATE KEY(?: BLOCK)? ?-{4,5}"
_BEGIN = f"-{{4,5}} ?BEGIN {_LABEL}"
_END = f"-{{4,5}} ?END {_LABEL}"
_BASE64 = r"(?:[A-Za-z0-9+/=]|\\/)"
# What lies between lines in a string literal, a comment, a quotation or a fenced block.
_GAP = r"""(?:[\s"'`,+>#*|.…\x00\x{FFFD}]|\\+[nrt"\n]|<br/?>)*"""
_ARMOUR = r"(?:Proc-Type|DEK-Info|Version|Comment|Charset|Hash):(?:-?[^\n\\-])*"
_SHORT = f"{_BASE64}{{1,15}}"
_LINE = rf"""(?:{_BASE64}{{16,}}|{_ARMOUR}|{_SHORT}(?:=|["',]*(?:\r?\n|\\+[rn]|$)))"""
_BLOCK = f"{_BEGIN}(?:{_GAP}{_LINE})*(?:{_GAP}(?:{_SHORT}{_GAP}){{0,2}}{_END})?"

_MARKERS = re.compile(f"{_BEGIN}|{_END}|\\\\[nrt]")
_RUN = re.compile(r"[A-Za-z0-9+/]+")
_LINE_END = re.compile(r"""(?:\\{1,4}[rn]|["',\r\n]){1,8}\Z""")
_LEAST_MATERIAL = 16


def _check(candidate: Candidate) -> list[Part]:
    text = candidate.text
    runs = _RUN.findall(_MARKERS.sub(" ", text))
    material = sum(len(run) for run in runs if len(set(run)) > 2 and not is_wordy(run))
    if material >= _LEAST_MATERIAL:
        trailing = _LINE_END.search(text[-40:])
        return [Part(0, len(text) - (len(trailing[0]) if trailing else 0), 0.99)]
    return [Part(0, len(text), PLACEHOLDER)] if "END " in text else []


PATTERNS = (Pattern("private_key", _BLOCK, _check),)
