"""Reads a pattern that RE2 has already accepted into a tree.

Only the structure is understood. What a class or an escape matches is left to RE2.
"""

import re
from dataclasses import dataclass

from gateway.scorers.patterns.native import PatternError

MAX_DEPTH = 50


@dataclass(frozen=True, slots=True)
class Char:
    """Matches one character. `source` stands alone, with its flags."""

    source: str


@dataclass(frozen=True, slots=True)
class Assertion:
    """Matches a position, such as a word boundary."""

    source: str


@dataclass(frozen=True, slots=True)
class Concat:
    """Matches each item, one after another."""

    items: tuple["Node", ...]


@dataclass(frozen=True, slots=True)
class Alt:
    """Matches one of the items, and prefers the earlier."""

    items: tuple["Node", ...]


@dataclass(frozen=True, slots=True)
class Repeat:
    """Matches the item from `least` to `most` times. None means no limit."""

    item: "Node"
    least: int
    most: int | None
    lazy: bool


type Node = Char | Assertion | Concat | Alt | Repeat

_TOKEN = re.compile(
    r"""
      \\Q (?P<quoted>.*?) (?:\\E|\Z)
    | \(\? (?P<flags>[imsU-]*) (?P<scope>[:)])
    | (?P<open> \( (?:\?P?<[^>]*>)? )
    | (?P<repeat> [*+?] | \{ (?P<least>0|[1-9][0-9]{0,8}) (?P<range>,(?:0|[1-9][0-9]{0,8})?)? \} )
      (?P<lazy>\?)?
    | (?P<assertion> [$^] | \\[AzbB] )
    | (?P<char>
          \[ \^?+ \]?+ (?: \[:\^?[a-z]+:\] | \\[pP]\{[^}]*\} | \\. | [^\]] )*+ \]
        | \\[pPx]\{[^}]*\} | \\[pP]. | \\x.. | \\[0-7]{1,3} | \\. | [^|)]
      )
    | [|)]
    """,
    re.VERBOSE | re.DOTALL,
)
_TEXT_EDGES = {"^": r"\A", "$": r"\z"}
_BOUNDS = {"*": (0, None), "+": (1, None), "?": (0, 1)}


def parse(source: str) -> Node:
    return _group(list(_TOKEN.finditer(source))[::-1], frozenset(), 0)


def nullable(node: Node) -> bool:
    """Whether it can match without taking a character."""
    match node:
        case Concat(items):
            return all(map(nullable, items))
        case Alt(items):
            return any(map(nullable, items))
        case Repeat(item, least):
            return least == 0 or nullable(item)
    return isinstance(node, Assertion)


def _group(tokens: list[re.Match[str]], flags: frozenset[str], depth: int) -> Node:
    """Pops tokens up to the group's closing bracket."""
    if depth > MAX_DEPTH:
        raise PatternError(f"groups are nested more than {MAX_DEPTH} deep")
    branches: list[list[Node]] = [[]]
    while tokens and (token := tokens.pop())[0] != ")":
        items = branches[-1]
        if token["char"]:
            items.append(_char(token[0], flags))
        elif token["repeat"]:
            items.append(_repeat(items.pop(), token, flags))
        elif token["open"]:
            items.append(_group(tokens, flags, depth + 1))
        elif token["scope"] == ":":
            items.append(_group(tokens, _set_flags(flags, token["flags"]), depth + 1))
        elif token["scope"]:
            flags = _set_flags(flags, token["flags"])
        elif token["assertion"]:
            items.append(_assertion(token[0], flags))
        elif token[0] == "|":
            branches.append([])
        else:
            items.extend(_char(rf"\x{{{ord(c):x}}}", flags) for c in token["quoted"])
    options = tuple(items[0] if len(items) == 1 else Concat(tuple(items)) for items in branches)
    return options[0] if len(options) == 1 else Alt(options)


def _char(source: str, flags: frozenset[str]) -> Char:
    if source == r"\C":
        raise PatternError(r"\C is not supported, because it can split a character: use (?s:.)")
    if source == "{":
        source = r"\{"
    active = "".join(flag for flag in "is" if flag in flags)
    # The group keeps an octal escape from running into a digit that follows it.
    needs_group = active or source[1:].isdigit()
    return Char(f"(?{active}:{source})" if needs_group else source)


def _assertion(source: str, flags: frozenset[str]) -> Assertion:
    if source in _TEXT_EDGES:
        return Assertion(f"(?m:{source})" if "m" in flags else _TEXT_EDGES[source])
    return Assertion(source)


def _repeat(item: Node, token: re.Match[str], flags: frozenset[str]) -> Repeat:
    lazy = bool(token["lazy"]) != ("U" in flags)
    if token["least"] is None:
        return Repeat(item, *_BOUNDS[token["repeat"]], lazy)
    least = int(token["least"])
    if token["range"] is None:
        return Repeat(item, least, least, lazy)
    return Repeat(item, least, int(token["range"][1:]) if token["range"][1:] else None, lazy)


def _set_flags(flags: frozenset[str], change: str) -> frozenset[str]:
    on, _, off = change.partition("-")
    return flags.union(on).difference(off)
