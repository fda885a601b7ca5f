"""RE2 on UTF-8 bytes. Its Python wrapper costs several times a short match, so this skips it."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from re2 import _re2

from gateway.core.text import well_formed

MAX_MEMORY = 64 << 20
"""The bytes for one compiled regex. This caps its automaton's cache, which grows as needed."""

ANYWHERE: object = _re2.RE2.Anchor.UNANCHORED
AT_START: object = _re2.RE2.Anchor.ANCHOR_START
WHOLE: object = _re2.RE2.Anchor.ANCHOR_BOTH

_ASCII = bytes(range(128))

type Bytes = bytes | bytearray
type Matcher = Callable[[object, Bytes, int, int], list[tuple[int, int]]]
"""(anchor, text, start, end) to the spans of the match and its groups; (-1, -1) for none."""


class PatternError(ValueError):
    """A pattern that cannot be used, and why."""


def _options() -> object:
    options = _re2.RE2.Options()
    options.max_mem = MAX_MEMORY
    options.log_errors = False
    return options


def _explain(error: str) -> str:
    if re.search(r": \(\?<?[=!]", error):
        return "look-around is not supported, because patterns run in linear time (RE2 syntax)"
    if re.search(r": (?:\\[1-9gk]|\(\?P)", error) and "named capture" not in error:
        return "backreferences are not supported, because patterns run in linear time (RE2 syntax)"
    return f"not a valid RE2 pattern: {error}"


def matcher(source: str) -> Matcher:
    if well_formed(source) != source:
        raise PatternError("it holds a lone surrogate, which no text can contain")
    compiled = _re2.RE2(source.encode(), _options())
    if not compiled.ok():
        raise PatternError(_explain(compiled.error().decode(errors="replace")))
    match: Matcher = compiled.Match
    return match


@lru_cache(maxsize=4096)
def ascii_matches(source: str) -> bytes:
    """The ASCII characters that a regex for one character matches."""
    match = matcher(source)
    return bytes(code for code in range(128) if match(WHOLE, _ASCII, code, code + 1)[0][0] >= 0)


class Prefilter:
    """Says in one pass which of many patterns match somewhere."""

    def __init__(self, sources: Sequence[str]) -> None:
        self._count = len(sources)
        self._set = _re2.Set(ANYWHERE, _options())
        # A set that runs out of memory reports no matches. The empty pattern tells that apart.
        added = [self._set.Add(source.encode()) for source in (*sources, "")]
        self._usable = -1 not in added and self._set.Compile()

    def matching(self, text: Bytes) -> Sequence[int]:
        """The indexes of the matching patterns, in no order. If RE2 cannot tell, all of them."""
        found: list[int] = self._set.Match(text) if self._usable else []
        if not found:
            return range(self._count)
        found.remove(self._count)
        return found
