"""Finds all of a pattern's matches in linear time, where repeated searches would not.

Each RE2 search is linear, but `a.*b|a` reads a whole line of `a`s to settle on its first
character, and then does so again. Here one backward pass records which steps of the pattern can
still succeed at each place, so the forward pass never follows a dead end.
"""

import string
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, lru_cache

from gateway.scorers.patterns.native import WHOLE, matcher
from gateway.scorers.patterns.syntax import Alt, Assertion, Char, Concat, Node, Repeat, nullable

_WORD = frozenset(string.ascii_letters + string.digits + "_")
_HOLDS: dict[str, Callable[[str, str], bool]] = {
    r"\b": lambda left, right: (left in _WORD) != (right in _WORD),
    r"\B": lambda left, right: (left in _WORD) == (right in _WORD),
    r"\A": lambda left, right: not left,
    r"\z": lambda left, right: not right,
    "(?m:^)": lambda left, right: left in ("", "\n"),
    "(?m:$)": lambda left, right: right in ("", "\n"),
}
_DONE = 0
_CACHED_MOVES = 1 << 14


class Sweep:
    """A pattern as an NFA. Steps are numbered, and a set of steps is an integer of their bits."""

    def __init__(self, tree: Node) -> None:
        self._next: list[list[int]] = [[]]  # in the order that the pattern tries them
        self._chars: dict[int, str] = {}
        self._assertions: dict[int, str] = {}
        self._start = self._add(tree, _DONE)
        self._free_moves_to: dict[int, list[int]] = defaultdict(list)
        for step, following in enumerate(self._next):
            for target in () if step in self._chars else following:
                self._free_moves_to[target].append(step)
        self._classes = {source: matcher(source) for source in set(self._chars.values())}

    def spans(self, text: str, left: str, final: bool) -> Iterator[tuple[int, int]]:
        """Matches, as `derive.partial` finds them unless `final`. `left` precedes the text."""
        live = self._live(text, left, final)
        choose = cache(self._choose)
        at = 0
        while at < len(text):
            if not live[at] >> self._start & 1:
                at += 1
                continue
            start, step = at, self._start
            while at < len(text) and (step := choose(step, live[at])) != _DONE:
                step, at = self._next[step][0], at + 1
            yield start, at

    def _live(self, text: str, left: str, final: bool) -> list[int]:
        back = lru_cache(_CACHED_MOVES)(self._back)
        padded = [left, *text] if self._assertions else [""] * (len(text) + 1)
        steps = back(0, padded[-1], "") if final else (1 << len(self._next)) - 1
        live = [steps] * (len(text) + 1)
        for at in reversed(range(len(text))):
            live[at] = steps = back(steps, padded[at], text[at])
        return live

    def _back(self, live_after: int, left: str, char: str) -> int:
        data = char.encode()
        whole = (WHOLE, data, 0, len(data))
        takes = {source for source, match in self._classes.items() if match(*whole)[0][0] == 0}
        stack = [_DONE]
        for step, source in self._chars.items():
            if source in takes and live_after >> self._next[step][0] & 1:
                stack.append(step)
        live = 0
        while stack:
            step = stack.pop()
            assertion = self._assertions.get(step)
            if not live >> step & 1 and (assertion is None or _HOLDS[assertion](left, char)):
                live |= 1 << step
                stack += self._free_moves_to.get(step, ())
        return live

    def _choose(self, step: int, live: int) -> int:
        """The first live step from here that takes a character or ends the match."""
        stack = [step]
        while True:
            step = stack.pop()
            if live >> step & 1:
                if step == _DONE or step in self._chars:
                    return step
                live ^= 1 << step
                stack += reversed(self._next[step])

    def _add(self, node: Node, then: int) -> int:
        """Add the steps of `node`, leading to `then`, and return the first."""
        match node:
            case Char(source):
                self._chars[len(self._next)] = source
                return self._step([then])
            case Assertion(source):
                self._assertions[len(self._next)] = source
                return self._step([then])
            case Concat(items):
                for item in reversed(items):
                    then = self._add(item, then)
                return then
            case Alt(items):
                return self._step([self._add(item, then) for item in items])
            case Repeat():
                return self._add_repeat(node, then)

    def _add_repeat(self, node: Repeat, then: int) -> int:
        order = -1 if node.lazy else 1
        first, copies = then, node.least
        if node.most is None:
            loop = self._step([])
            first = self._add(node.item, loop)
            self._next[loop] = [first, then][::order]
            if copies == 0:
                # RE2 reads `x*` as `(x+)?` where x can be empty, which changes what it prefers.
                first = self._step([first, then][::order]) if nullable(node.item) else loop
            copies -= 1
        else:
            for _ in range(node.most - node.least):
                first = self._step([self._add(node.item, first), then][::order])
        for _ in range(copies):
            first = self._add(node.item, first)
        return first

    def _step(self, following: list[int]) -> int:
        self._next.append(following)
        return len(self._next) - 1
