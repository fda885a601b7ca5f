"""The shape of a stand-in: how one is made, and how it is recognised in a model's writing.

A stand-in is a prefix, a category and a code, such as `VEIL_STRIPE_3F9A1C07BE52D4`. Only the code
identifies the value. It has no brackets for a model to drop, and no character that JSON, HTML, a
URL or a shell treats specially.
"""

import re
from collections.abc import Callable, Collection, Sequence

from gateway.core.conversation import Conversation
from gateway.core.ids import keyed
from gateway.scorers.base import BuildContext, Finding, Options, Scanner, SpanScorer

LONGEST = 256
"""The most characters in a stand-in, however a model has escaped it."""
_PREFIX = "VEIL"
_DOMAIN = "@example.invalid"
_CODE_CHARS = 14
_CATEGORY_WORDS, _WORD_CHARS = 4, 12

_JOIN = r"(?:\\{0,2}_|-|%5f|&\#0*95;|&\#x0*5f;|&lowbar;)"
_AT = r"(?:\\{0,2}@|%40|&\#0*64;|&\#x0*40;|&commat;)"
_DOT = r"(?:\\{0,2}\.|%2e|&\#0*46;|&\#x0*2e;|&period;)"
_FLAGS = re.IGNORECASE | re.ASCII
_LETTER = rf"(?:(?!{_PREFIX})[a-z0-9])"  # Or one stand-in could swallow the next.
_CATEGORY = rf"(?:{_JOIN}{_LETTER}{{1,{_WORD_CHARS}}}){{0,{_CATEGORY_WORDS}}}?"
_HEAD = rf"{_PREFIX}(?P<category>{_CATEGORY}){_JOIN}"

STAND_IN = re.compile(
    rf"{_HEAD}(?P<code>[0-9a-f]{{{_CODE_CHARS}}})(?:{_AT}example{_DOT}invalid)?", _FLAGS
)
MISCOPIED = re.compile(
    rf"{_HEAD}(?=[a-z]*[0-9]|[a-f]+(?![0-9a-z_])){_LETTER}{{2,20}}(?![0-9a-z])", _FLAGS
)
"""What is close enough to a stand-in to have been meant as one, if it `names_category`."""
_RUN = re.compile(rf"{_PREFIX}[_\\%&-][\w\\%&#;@.-]{{0,{LONGEST}}}", _FLAGS)
_OPENING = re.compile(r"v(?:e(?:il?)?)?\Z", _FLAGS)


def code_of(hash_key: bytes, app: str | None, value: str, attempt: int = 0) -> str:
    """A value's code. Later attempts are for when another value of the request has the first."""
    return keyed(hash_key, app, "stand-in", str(attempt), value)[:_CODE_CHARS]


def stand_in(category: str, code: str) -> str:
    name = "_".join([_PREFIX, *words_of(category), code.upper()])
    return name.lower() + _DOMAIN if category == "email" else name


def words_of(category: str) -> tuple[str, ...]:
    """A category as a stand-in spells it."""
    words = re.findall("[A-Z0-9]+", category.upper().replace(_PREFIX, " "))[:_CATEGORY_WORDS]
    return tuple(word[:_WORD_CHARS] for word in words) or ("VALUE",)


def is_in_stand_in(
    read: Callable[[int, int], str], finding: Finding, categories: Collection[tuple[str, ...]]
) -> bool:
    """Whether a scorer has taken a stand-in for a value, as it may after `password=`.

    `categories` are the `words_of` those that get stand-ins. Any other word could be a secret.
    """
    base = max(0, finding.start - LONGEST)
    return any(
        base + found.start() <= finding.start
        and finding.end <= base + found.end()
        and _category(found) in categories
        for found in STAND_IN.finditer(read(base, finding.end + LONGEST))
    )


def names_category(text: str, categories: Collection[tuple[str, ...]]) -> bool:
    """Whether a `MISCOPIED` text has one of the categories that get stand-ins."""
    found = MISCOPIED.fullmatch(text)
    return found is not None and _category(found) in categories


def _category(found: re.Match[str]) -> tuple[str, ...]:
    return words_of(re.sub(_JOIN, "_", found["category"], flags=_FLAGS))


class StandInFinder(SpanScorer):
    """Finds stand-ins in a stream, as a span scorer finds values. No policy can name it."""

    categories = frozenset({"stand_in"})

    def __init__(self, options: Options, context: BuildContext, quotes: bool = False) -> None:
        """With `quotes`, those around a stand-in are held with it, since a number loses them."""
        self._quotes = quotes

    def scanner(self, conversation: Conversation) -> Scanner:
        return _Scanner(self._quotes)


class _Scanner:
    """Holds only a tail that could still become a stand-in."""

    def __init__(self, quotes: bool) -> None:
        self.settled = 0
        self._quotes = quotes
        self._held = ""

    def feed(self, text: str, final: bool) -> Sequence[Finding]:
        text, base, findings = self._held + text, self.settled, []
        position = 0
        while run := _RUN.search(text, position):
            start = run.start()
            exact = STAND_IN.match(text, start, run.end())
            may_grow = not final and run.end() == len(text) and len(run[0]) < LONGEST
            if may_grow and not (exact and self._is_complete(exact)):
                hold = start
                break
            if found := exact or MISCOPIED.match(text, start, run.end()):
                findings.append(Finding(base + start, base + found.end(), "stand_in", 1.0))
            position = found.end() if found else start + 1
        else:
            opening = _OPENING.search(text, max(position, len(text) - len(_PREFIX)))
            hold = opening.start() if opening and not final else len(text)
        if self._quotes and not final and text[max(0, hold - 1) : hold] == '"':
            hold -= 1
        self._held, self.settled = text[hold:], base + hold
        return findings

    def _is_complete(self, found: re.Match[str]) -> bool:
        """Whether no text that follows could change how the stand-in is restored."""
        if found.end() > found.end("code"):
            return True
        quoted = self._quotes and found.string[max(0, found.start() - 1)] == '"'
        return not quoted and not found["category"].lower().endswith("email")
