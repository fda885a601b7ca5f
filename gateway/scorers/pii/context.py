"""What surrounds a number, which often says more than its digits do."""

import re

from gateway.scorers.patterns.pattern import Candidate

PLACEHOLDER = 0.2
"""The score of a value that has the right shape but belongs to nobody."""

# Models often write no-break spaces and typographic hyphens inside numbers.
SPACES = " \u00a0\u2009\u202f"
DASHES = "\u2010\u2011\u2012\u2013-"

RUNS_ON = r"(?:[A-Za-z0-9]|[.-][0-9])?"
"""Right context that matches where a number is only the start of something longer."""

_NOT_DIGIT = re.compile(r"[^0-9]")
_ESCAPE = re.compile(r"\\[nrt]")
_JOINED = re.compile(r"(?:[A-Za-z0-9]|[0-9][.-]|[0-9a-fA-F]{4}-[0-9a-fA-F]{4}-)\Z")
_IN_URL = re.compile(r"(?:://|www\.)[^\s\"'<>)\]]*\Z")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+")


def digits_of(text: str) -> str:
    return _NOT_DIGIT.sub("", text)


def preceding(candidate: Candidate) -> str:
    """The left context, with written-out escapes as the spaces that they stand for."""
    return _ESCAPE.sub(" ", candidate.before)


def joined_to_previous(candidate: Candidate) -> bool:
    """Whether it is the rest of a decimal, a UUID or another id."""
    return _JOINED.search(preceding(candidate)[-10:]) is not None


def stands_alone(candidate: Candidate) -> bool:
    return not candidate.after and not joined_to_previous(candidate)


def in_url(candidate: Candidate) -> bool:
    return _IN_URL.search(preceding(candidate)) is not None


def cued(candidate: Candidate, cues: frozenset[str], within: int = 6) -> bool:
    """Whether one of the last few words is a cue. `cardNumber` and `card_no` are two words each."""
    return any(word.lower() in cues for word in _WORD.findall(preceding(candidate))[-within:])
