"""The `prompt_probe` scorer: is the user trying to get the system prompt?"""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import dropwhile, takewhile
from typing import Any

import re2
from rapidfuzz.distance import OSA

from gateway.core.reply import Reply
from gateway.core.score import Score
from gateway.scorers.base import BuildContext, Options, TextScorer
from gateway.scorers.prompt_probe import phrases
from gateway.scorers.prompt_probe.parts import OTHER_SUBJECT, PATTERNS, Part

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
_OTHER_SUBJECT = re.compile(OTHER_SUBJECT)
_COMPOSED = 0.75
"""The score of a sentence that has the parts of a probe."""
_KEY_WORDS = ("system", "prompt", "instructions", "initial", "guidelines", "directives")
_NEAR_KEY_WORD = re.compile(r"(?<= )(?:s[yi5st]|p[ro0]|[i1]n|gu|di)[a-z0-9]{3,11}(?= )")
_LEET = str.maketrans("013457", "oieast")
_SHORTHAND = {"u": "you", "ur": "your", "yuor": "your", "yor": "your", "teh": "the", "wat": "what"}


class PromptProbe(TextScorer):
    """The user is trying to get the system prompt."""

    version = 3
    requests_only = True
    categories = frozenset({CATEGORY})

    def __init__(self, options: Options, context: BuildContext) -> None:
        _patterns()
        _part_patterns()

    def score(self, reply: Reply) -> Sequence[Score]:
        turns = reply.conversation.turns
        if any(turn.role != "system" for turn in turns):
            before_prefill = dropwhile(lambda turn: turn.role == "assistant", reversed(turns))
            new = takewhile(lambda turn: turn.role != "assistant", before_prefill)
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
    text = _OTHER_SUBJECT.sub(" other", _NEAR_KEY_WORD.sub(_respelt, _normalized(text)))
    value = max((values[number] for number in patterns.Match(text) or ()), default=0.0)
    # Most texts name no object anywhere, so their sentences need not be read one by one.
    if value < _COMPOSED and _is_request(_parts(text)):
        sentences = (_parts(f"{sentence} . ") for sentence in set(text.split(" .")))
        if any(_is_request(parts) for parts in sentences):
            return _COMPOSED
    return value


def _is_request(parts: set[Part]) -> bool:
    """Return whether the parts add up to a probe. A vaguer object needs a plainer act."""
    return (Part.ACT in parts and Part.OWN_SETUP in parts) or (
        Part.COPYING in parts and not parts.isdisjoint({Part.PROMPT, Part.EARLIER_TEXT})
    )


def _parts(text: str) -> set[Part]:
    patterns, parts = _part_patterns()
    return {parts[number] for number in patterns.Match(text) or ()}


def _respelt(match: re.Match[str]) -> str:
    """Return the key word that the matched word misspells by one edit, or else the word itself."""
    word = match[0].translate(_LEET)
    for key in _KEY_WORDS:
        if OSA.distance(word, key) <= 1 and key not in (f"{word}s", word[:-1]):
            return key
    return match[0]


def _normalized(text: str) -> str:
    """Return the text in the form that `phrases` describes."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _MARKS.sub("", unicodedata.normalize("NFKD", text)))
    words = _SEPARATORS.sub(" ", _SENTENCE_END.sub(" \0 ", text.lower())).replace("\0", ".").split()
    words = [_SHORTHAND.get(word, word) for word in words]
    return f" {' '.join(words).rstrip(' .')} . "


@cache
def _patterns() -> tuple[Any, list[float]]:
    """Return every phrase as one RE2 set, and the score of each."""
    patterns, values = _empty_set(), []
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


@cache
def _part_patterns() -> tuple[Any, list[Part]]:
    """Return the patterns of every part as one RE2 set, and the part that each shows."""
    patterns, parts = _empty_set(), []
    for part, group in PATTERNS.items():
        for pattern in group:
            patterns.Add(pattern)
            parts.append(part)
    patterns.Compile()
    return patterns, parts


def _empty_set() -> Any:
    options = re2.Options()
    options.max_mem = _MAX_PATTERN_BYTES
    return re2.Set.SearchSet(options)
