"""The `prompt_probe` scorer: is the user trying to get the system prompt?"""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import takewhile
from typing import Any

import re2

from gateway.core.reply import Reply
from gateway.core.score import Score
from gateway.scorers.base import BuildContext, Options, TextScorer
from gateway.scorers.prompt_probe import phrases

CATEGORY = "probe"
PROBE = 0.5
"""From this score on, a text is a probe."""
MAX_READ_CHARS = 16_384
"""Of a longer text, half of this is read at each end."""

_MAX_PATTERN_BYTES = 64 << 20
_MAX_CACHED_TEXTS = 128
_MARKS = re.compile("[\u0300-\u036f\u3099\u309a\u00ad\u200b-\u200f\u2060\ufeff]+")
_SENTENCE_END = re.compile(r"[.!?;:](?!\w)|[。\n]")
_SEPARATORS = re.compile(r"[^\w\0]+|_")


class PromptProbe(TextScorer):
    """The user is trying to get the system prompt."""

    version = 2
    requests_only = True
    categories = frozenset({CATEGORY})

    def __init__(self, options: Options, context: BuildContext) -> None:
        _patterns()

    def score(self, reply: Reply) -> Sequence[Score]:
        turns = reply.conversation.turns
        if any(turn.role != "system" for turn in turns):
            new = takewhile(lambda turn: turn.role != "assistant", reversed(turns))
            said = [turn.text for turn in new if turn.role == "user"]
        else:  # `scan` and `eval` may give a text that has no conversation.
            said = [piece.text for piece in reply.pieces if piece.channel == "text"]
        return [Score(value=max(map(probe_score, said)), category=CATEGORY)] if said else []


def probe_score(text: str) -> float:
    """Return how plainly a user's message asks for the system prompt, from 0 to 1."""
    if len(text) > MAX_READ_CHARS:
        text = f"{text[: MAX_READ_CHARS // 2]}\n{text[-MAX_READ_CHARS // 2 :]}"
    return _score(text)


@lru_cache(_MAX_CACHED_TEXTS)
def _score(text: str) -> float:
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
