r"""Regexes derived from a pattern's tree, for text that has not ended yet.

`partial` lets the end of the text (`\z`) stand in for every step, and keeps the order in which
the pattern tries things. So if its match stops short of the end, no text that follows can change
it, and it is the pattern's own match. If it reaches the end, the question is still open, and
nothing can match before its start.
"""

from collections.abc import Callable
from itertools import dropwhile, takewhile

from gateway.scorers.patterns.native import ascii_matches
from gateway.scorers.patterns.syntax import Alt, Assertion, Char, Concat, Node, Repeat, nullable

_WIDE = 8
_ENDLESS = 1 << 30


def plain(node: Node) -> str:
    """The pattern itself, without capturing groups, which would slow RE2 down."""
    match node:
        case Char(source) | Assertion(source):
            return source
        case Concat(items):
            return "".join(map(plain, items))
        case Alt(items):
            return either(list(map(plain, items)))
        case Repeat(item, least, most, lazy):
            return _repeated(plain(item), least, most, lazy)


def partial(node: Node) -> str:
    """Matches what the pattern does, and any beginning of that which the text's end cuts short."""
    match node:
        case Char(source) | Assertion(source):
            return rf"(?:{source}|\z)"
        case Concat(items):
            return "".join(map(partial, items))
        case Alt(items):
            return either(list(map(partial, items)))
        case Repeat(Char() as item, least, most, lazy):
            # Optional characters need no way out, and the automaton is smaller without one.
            optional = _repeated(item.source, 0, None if most is None else most - least, lazy)
            return _repeated(partial(item), least, least, False) + optional
        case Repeat(item, least, most, lazy):
            return _repeated(partial(item), least, most, lazy)


def begun(node: Node) -> str | None:
    """Matches at least wherever `partial` takes a character. None if it never does."""
    match node:
        case Char(source):
            return source
        case Assertion() | Repeat(most=0):
            return None
        case Alt(items):
            options = [option for option in map(begun, items) if option is not None]
            return either(options) if options else None
        case Repeat(item, least, most, lazy):
            rest = Repeat(item, max(least - 1, 0), None if most is None else most - 1, lazy)
            first = begun(item)
            # Empty rounds may come first and count towards `least`, so the rest is not checked.
            return first if first is None or nullable(item) else first + partial(rest)
        case Concat(items):
            return _begun_series(items)


def loosened(node: Node) -> Node:
    """Matches at least what `node` does, without long counts, each of which multiplies states."""
    return _recounted(node, lambda least, most: (least, None if most - least > _WIDE else most))


def rough(node: Node) -> Node:
    """Matches at least what `node` does, and counts next to nothing."""
    return _recounted(
        node, lambda least, most: (least, most) if most <= 2 else (min(least, 1), None)
    )


def trimmed(node: Node) -> Node:
    """Matches in every text that `node` does. It lacks the leading steps that can be empty."""
    match node:
        case Alt(items):
            return Alt(tuple(map(trimmed, items)))
        case Concat(items) if not nullable(node):
            first, *rest = dropwhile(nullable, items)
            return Concat((trimmed(first), *rest))
    return node


def widest_start(node: Node) -> int:
    """The size, in ASCII characters, of the largest class that a match can start with."""
    match node:
        case Char(source):
            return len(ascii_matches(source))
        case Repeat(item):
            return widest_start(item)
        case Alt(items):
            return max(map(widest_start, items))
        case Concat(items):
            optional = len(list(takewhile(nullable, items)))
            return max(map(widest_start, items[: optional + 1]), default=0)
    return 0


def _recounted(node: Node, counts: Callable[[int, int], tuple[int, int | None]]) -> Node:
    match node:
        case Concat(items):
            return Concat(tuple(_recounted(item, counts) for item in items))
        case Alt(items):
            return Alt(tuple(_recounted(item, counts) for item in items))
        case Repeat(item, least, most, lazy):
            least, most = counts(least, _ENDLESS if most is None else most)
            return Repeat(_recounted(item, counts), least, most, lazy)
    return node


def either(sources: list[str]) -> str:
    return f"(?:{'|'.join(sources)})"


def _begun_series(items: tuple[Node, ...]) -> str | None:
    started = None
    may_start_here = True
    for item in items:
        options = [] if started is None else [started + partial(item)]
        if may_start_here and (first := begun(item)) is not None:
            options.append(first)
        started = either(options) if len(options) > 1 else next(iter(options), None)
        may_start_here = may_start_here and nullable(item)
    return started


def _repeated(source: str, least: int, most: int | None, lazy: bool) -> str:
    if most == 0:
        return ""
    return f"(?:{source}){{{least},{'' if most is None else most}}}{'?' * lazy}"
