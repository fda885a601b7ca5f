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

WRAP = r" ?\r?\n[ \t]{0,8}"
"""A line break in place of the space between two groups of a number."""

_PATH_DATA = r"[MmLlHhVvCcSsQqTtAaZz\d., -]"
_DRAWING = re.compile(
    rf"""(?:\bd|[pP]ath(?:Data|2D)?)\\?["']? ?[=:(] ?\\?["'{{]+[Mm](?:{_PATH_DATA}|\s)*\Z"""
    r"""|\b(?:points|viewBox|transform|dasharray)=\\?["'](?:[a-z]+\()?[\d.,\s-]*\Z"""
    rf"|\A(?=.*\d[A-Za-z]-?[\d.])(?=.*\.\d){_PATH_DATA}{{80,}}\Z"
)
_NOT_DIGIT = re.compile(r"[^0-9]")
_ESCAPE = re.compile(r"\\[nrt]")
_JOINED = re.compile(r"(?:[A-Za-z0-9]|[0-9][.-]|[0-9a-fA-F]{4}-[0-9a-fA-F]{4}-|[0-9a-fA-F]{8}-)\Z")
_IN_URL = re.compile(
    r"(?:://|www\.|\b10\.\d{4}/|\.(?:com|org|net|io)/|(?<![\w/])/[a-z]+/)"
    r"[!#-&(*-;=?-\\^-{}~]*\Z"
)
_PERSONAL_PARAMETER = re.compile(r"(?i)[?&]\w*(?:phone|mobile|tel)(?:_?number)?=\Z")
_WORD = re.compile(r"[A-Z]?[a-zß-ÿ]+|[A-Z]+(?![a-z])|[^\W\d_A-Za-z]+")
_ID_PREFIX = re.compile(r"\b(?!SSN|TEL|FAX|CC|PH)[A-Z]{2,5}-\Z")


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_OTHER_IDS = words(
    "order id ids invoice isbn issn ean upc gtin imei tracking serial ticket sku ref timestamp seed"
    " hash checksum version doi patent routing"
)
# Everyday words, which label an id only before "number" or "#".
_NUMBERED = words("part reference transaction confirmation policy case build model batch account")
_PERSONAL_IDS = words("caller tax taxpayer national government whatsapp")
_UP_TO_FIGURE = re.compile(r"\A.*\d", re.DOTALL)
_LINKS = words("number no nr num code is was")


def digits_of(text: str) -> str:
    return _NOT_DIGIT.sub("", text)


def preceding(candidate: Candidate) -> str:
    """The left context, with written-out escapes as the spaces that they stand for."""
    before = candidate.before
    return _ESCAPE.sub(" ", before) if "\\" in before else before


def joined_to_previous(candidate: Candidate) -> bool:
    """Whether the candidate is the rest of a decimal, a UUID or another id."""
    return _JOINED.search(preceding(candidate)[-10:]) is not None


def stands_alone(candidate: Candidate) -> bool:
    return not candidate.after and not joined_to_previous(candidate) and not in_drawing(candidate)


def in_drawing(candidate: Candidate) -> bool:
    """Whether the candidate is among the coordinates of an SVG shape."""
    return _DRAWING.search(candidate.before) is not None


def unwrapped(candidate: Candidate) -> Candidate | None:
    """The candidate on one line, if it is a number on two. A column of figures is not."""
    lines = candidate.text.splitlines()
    if len(lines) != 2 or all(line.strip().isdigit() for line in lines):
        return None
    return candidate._replace(text=" ".join(line.strip() for line in lines))


def in_url(candidate: Candidate) -> bool:
    """Whether the candidate is an id in a link. A parameter such as `phone=` says otherwise."""
    before = preceding(candidate)
    return _IN_URL.search(before) is not None and not _PERSONAL_PARAMETER.search(before)


def last_words(text: str, count: int) -> list[str]:
    """The last words, in lower case. `cardNumber` and `card_no` are two words each."""
    return [word.lower() for word in _WORD.findall(text)[-count:]]


def cued(candidate: Candidate, cues: frozenset[str], within: int = 6) -> bool:
    """Whether one of the last few words is a cue."""
    return not cues.isdisjoint(last_words(preceding(candidate), within))


def names_another_id(candidate: Candidate) -> bool:
    """Whether the candidate follows a label such as "order number" or a prefix such as `INV-`."""
    before = preceding(candidate)[-32:]
    # A figure in between has used the label up.
    recent = last_words(_UP_TO_FIGURE.sub("", before), 4)
    *_, qualifier, label = ["", "", *(word for word in recent if word not in _LINKS)]
    if label in _NUMBERED:
        return recent[-1] != label or before.rstrip().endswith("#")
    if label == "id" and qualifier in _PERSONAL_IDS:
        return False
    return label in _OTHER_IDS or _ID_PREFIX.search(before) is not None
