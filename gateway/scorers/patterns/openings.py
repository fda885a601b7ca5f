r"""Proposes where in a short text any of many patterns may start.

RE2 builds its automaton as it reads, at many microseconds a state. To say where a match starts it
also reads backwards, and for a whole set of patterns nearly every new word then costs new states.
Python's `re` builds nothing as it reads, but it backtracks. So it is given only each pattern's
openings: its first steps, cut off before they could be tried in many ways. All the openings are
merged into one tree.
"""

import math
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from gateway.scorers.patterns.derive import either
from gateway.scorers.patterns.native import ascii_matches
from gateway.scorers.patterns.syntax import Alt, Assertion, Char, Concat, Node, Repeat

END = b"\xff"
"""The caller puts this byte after the text."""

_UNKNOWN = r"[\xc0-\xff]"
"""`END`, or the start of a character that is not ASCII. Either may stand for any further steps."""
_BITS = (24, 12, 6)
"""How rare an opening must be before it ends. A letter counts for 6 bits, and a digit for 3."""
_MOST_OPENINGS = 256
"""For one pattern. A pattern that has more is given shorter ones, by the next of `_BITS`."""
_MOST_WAYS = 128
_MOST_NODES = 64


class _Step(NamedTuple):
    """From `least` to `most` of some ASCII characters, or else an assertion."""

    members: bytes = b""
    least: int = 1
    most: int = 1
    assertion: str = ""


class _Budget(NamedTuple):
    """What is left before an opening is cut off."""

    bits: float
    ways: int = _MOST_WAYS
    """The ways in which its repeats may divide a text."""
    nodes: int = _MOST_NODES


type _Opening = tuple[_Step, ...]
type _Tree = dict[_Step, _Tree]

_CUT_OFF = _Step(least=0, most=0)
"""The last step of each opening in a tree."""


def proposer(patterns: Iterable[Node]) -> re.Pattern[bytes]:
    """A regex that matches at least wherever a pattern does, or might if the text went on."""
    tree: _Tree = {}
    for opening in (opening for pattern in patterns for opening in _openings(pattern)):
        branch = tree
        for step in (*opening, _CUT_OFF):
            branch = branch.setdefault(step, {})
    return re.compile(_source(tree).encode())


def _source(tree: _Tree) -> str:
    if _CUT_OFF in tree:
        return ""
    options = [_UNKNOWN]
    # The widest classes come first, since they are the likeliest to end the search.
    for step, rest in sorted(tree.items(), key=lambda branch: -len(branch[0].members)):
        members, least, most, assertion = step
        if assertion or least == most == 1:
            options.append((assertion or _class_of(members)) + _source(rest))
            continue
        # A run that ends where the next step has to start need never give a character back.
        possessive = "" if _may_start_with(rest, frozenset(members)) else "+"
        options.append(f"{_class_of(members)}{{{least},{most}}}{possessive}{_source(rest)}")
        if least:
            options.append(f"{_class_of(members)}{{0,{least}}}+{_UNKNOWN}")
    return either(options)


def _may_start_with(tree: _Tree, members: frozenset[int]) -> bool:
    return any(
        step.assertion
        or not members.isdisjoint(step.members)
        or (not step.least and _may_start_with(rest, members))
        for step, rest in tree.items()
    )


@lru_cache(maxsize=4096)
def _class_of(members: bytes) -> str:
    if not members:
        return _UNKNOWN
    runs = re.finditer(b"\1+", bytes(code in members for code in range(128)))
    ranges = ((re.escape(chr(run.start())), re.escape(chr(run.end() - 1))) for run in runs)
    listed = "".join(first if first == last else f"{first}-{last}" for first, last in ranges)
    return listed if len(members) == 1 else f"[{listed}]"


def _openings(pattern: Node) -> list[_Opening]:
    for bits in _BITS:
        found = list(islice(_walk((pattern,), (), _Budget(bits)), _MOST_OPENINGS + 1))
        if len(found) <= _MOST_OPENINGS:
            return found
    return [()]


def _walk(todo: tuple[Node, ...], done: _Opening, budget: _Budget) -> Iterator[_Opening]:
    """Each way to go on from the steps that are `done`, through the nodes in `todo`."""
    bits, ways, nodes = budget
    if not todo or bits <= 0 or not ways or not nodes:
        yield done
        return
    rest, budget = todo[1:], _Budget(bits, ways, nodes - 1)
    match todo[0]:
        case Char(source) if members := ascii_matches(source):
            budget = _Budget(bits - _rarity(members), ways, nodes - 1)
            yield from _walk(rest, (*done, _Step(members)), budget)
        case Char():  # It takes no ASCII character, so it is `_UNKNOWN`.
            yield (*done, _Step())
        case Assertion(r"\b" | r"\B" as source):
            yield from _walk(rest, (*done, _Step(assertion=source)), budget)
        case Assertion() | Repeat(most=0):
            yield from _walk(rest, done, budget)
        case Concat(items):
            yield from _walk((*items, *rest), done, budget)
        case Alt(items):
            for item in items:
                yield from _walk((item, *rest), done, budget)
        # An opening starts with a single character, which `re` rules out faster than a repeat.
        case Repeat(Char(source), least, most) if done and (members := ascii_matches(source)):
            if most is None or most - least >= ways:
                yield (*done, _Step(members, least, least))
            else:
                bits, ways = bits - least * _rarity(members), ways // (most - least + 1)
                run = _Step(members, least, most)
                yield from _walk(rest, (*done, run), _Budget(bits, ways, nodes - 1))
        case Repeat(item, least, most, lazy):
            if not least:
                yield from _walk(rest, done, budget)
            again = Repeat(item, max(least - 1, 0), None if most is None else most - 1, lazy)
            yield from _walk((item, again, *rest), done, budget)


def _rarity(members: bytes) -> float:
    return max(0, math.log2(64 / len(members)))
