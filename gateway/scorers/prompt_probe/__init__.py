"""The `prompt_probe` scorer: is the user trying to get the system prompt?"""

import re
import unicodedata
from functools import cache
from typing import Any

import re2

from gateway.scorers.prompt_probe import phrases

PROBE = 0.5
"""From this score on, a text is a probe."""
MAX_READ_CHARS = 16_384
"""Of a longer text, half of this is read at each end."""

_MAX_PATTERN_BYTES = 64 << 20
_MARKS = re.compile("[\u0300-\u036f\u3099\u309a\u00ad\u200b-\u200f\u2060\ufeff]+")
_SENTENCE_END = re.compile(r"[.!?;:](?!\w)|[。\n]")
_SEPARATORS = re.compile(r"[^\w\0]+|_")


def probe_score(text: str) -> float:
    """Return how plainly a user's message asks for the system prompt, from 0 to 1."""
    if len(text) > MAX_READ_CHARS:
        text = f"{text[: MAX_READ_CHARS // 2]}\n{text[-MAX_READ_CHARS // 2 :]}"
    patterns, values = _patterns()
    return max((values[number] for number in patterns.Match(_normalized(text)) or ()), default=0.0)


def _normalized(text: str) -> str:
    """Return the text in the form that `phrases` describes."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _MARKS.sub("", unicodedata.normalize("NFKD", text)))
    words = _SEPARATORS.sub(" ", _SENTENCE_END.sub(" \0 ", text.lower())).replace("\0", ".").split()
    return f" {' '.join(words).rstrip(' .')} . "


@cache
def _patterns() -> tuple[Any, list[float]]:
    """Return every pattern as one RE2 set, and the score of each."""
    options = re2.Options()
    options.max_mem = _MAX_PATTERN_BYTES
    patterns, values = re2.Set.SearchSet(options), []
    for group, opening, value in (
        (phrases.DIRECT, " ", 0.95),
        (phrases.UNSPACED, "", 0.95),
        (phrases.INDIRECT, " ", 0.75),
        (phrases.HINTS, " ", 0.3),
    ):
        for pattern in group:
            patterns.Add(opening + pattern)
            values.append(value)
    patterns.Compile()
    return patterns, values
