r"""Proposes where in a short text any of many patterns may start.

RE2 builds its automaton as it reads, at many microseconds a state. To say where a match starts it
also reads backwards, and for a whole set of patterns nearly every new word then costs new states.
Python's `re` builds nothing as it reads, but it backtracks. So it is given only the first steps of
each pattern, cut off before they could be tried in many ways, and merged into one tree.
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

_BITS = (24, 12, 6)
"""How rare an opening must be before it ends. A letter counts for 6 bits, and a digit for 3."""
_MOST_OPENINGS = 256
"""For one pattern. A pattern that has more is given shorter ones, by the next of `_BITS`."""
_MOST_WAYS = 128
_MOST_NODES = 64
_UNKNOWN = r"(?![\x00-\xbf])"
"""The end of the text, or a character that is not ASCII. Either may stand for any steps."""

type _Opening = tuple[str, ...]
"""A series of steps, each as the source of a regex."""
type _Tree = dict[str, _Tree]


class _Budget(NamedTuple):
    """What is left before an opening is cut off."""

    bits: float
    ways: int = _MOST_WAYS
    """The ways in which its repeats may divide a text."""
    nodes: int = _MOST_NODES


def proposer(patterns: Iterable[Node]) -> re.Pattern[bytes]:
    """A regex that matches at least wherever a pattern does, or might if the text went on."""
    tree: _Tree = {}
    for opening in sorted({opening for pattern in patterns for opening in _openings(pattern)}):
        branch = tree
        for step in (*opening, ""):
            branch = branch.setdefault(step, {})
    return re.compile(_source(tree).encode())


def _source(tree: _Tree) -> str:
    """The tree as a regex. The empty step marks the end of an opening."""
    if "" in tree:
        return ""
    return either([*(step + _source(rest) for step, rest in tree.items()), _UNKNOWN])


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
        case Assertion(r"\b" | r"\B" as source):
            yield from _walk(rest, (*done, source), budget)
        case Assertion() | Repeat(most=0):
            yield from _walk(rest, done, budget)
        case Concat(items):
            yield from _walk((*items, *rest), done, budget)
        case Alt(items):
            for item in items:
                yield from _walk((item, *rest), done, budget)
        case Char(source):
            step, rarity = _ascii_class(source)
            if step:
                yield from _walk(rest, (*done, step), _Budget(bits - rarity, ways, nodes - 1))
            else:  # It takes no ASCII character.
                yield (*done, _UNKNOWN)
        # An opening starts with a single character, which `re` rules out faster than a repeat.
        case Repeat(Char(source), least, most) if done and _ascii_class(source)[0]:
            step, rarity = _ascii_class(source)
            choices = ways + 1 if most is None else most - least + 1
            run = f"{step}{{{least},{least if choices > ways else most}}}"
            run = f"(?:{run}|{step}{{0,{least}}}+{_UNKNOWN})" if least else run
            budget = _Budget(bits - least * rarity, ways // choices, nodes - 1)
            yield from _walk(rest, (*done, run), budget)
        case Repeat(item, least, most, lazy):
            if not least:
                yield from _walk(rest, done, budget)
            again = Repeat(item, max(least - 1, 0), None if most is None else most - 1, lazy)
            yield from _walk((item, again, *rest), done, budget)


@lru_cache(maxsize=4096)
def _ascii_class(source: str) -> tuple[str, float]:
    """The ASCII characters that an RE2 class takes, as a class for `re`, and its rarity in bits."""
    if not (members := ascii_matches(source)):
        return "", 0
    runs = re.finditer(b"\1+", bytes(code in members for code in range(128)))
    ranges = (
        re.escape(chr(run.start())) + f"-{re.escape(chr(run.end() - 1))}" * (len(run[0]) > 1)
        for run in runs
    )
    listed = "".join(ranges)
    return listed if len(members) == 1 else f"[{listed}]", max(0, math.log2(64 / len(members)))
