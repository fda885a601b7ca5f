"""The edit to a policy's text that adds digests to a scorer's `allow` option.

An edit only inserts, so it quotes nothing from the file, which can hold credentials.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML, CollectionNode, MappingNode, Node
from ruamel.yaml.error import YAMLError

_PLAIN_KEY = re.compile(r"(?!(?:true|false|null)$)[a-z_][\w-]*", re.IGNORECASE | re.ASCII)
_INDENT = 2


@dataclass(frozen=True, slots=True)
class Insertion:
    """Text to paste into a policy, and where."""

    text: str
    under: str
    """The key that it goes under, such as `scorers.pii`. Empty at the top level."""
    line: int | None = None
    """It goes after this line, counted from 1. None if it has to be merged in by hand."""
    column: int | None = None
    """In a list or mapping in brackets, it goes within the line, after this many characters."""

    def applied_to(self, policy_text: str) -> str:
        assert self.line
        lines = policy_text.split("\n")
        if (column := self.column) is None:
            lines.insert(self.line, self.text)
        else:
            line = lines[self.line - 1]
            lines[self.line - 1] = line[:column] + self.text + line[column:]
        return "\n".join(lines)


def allowing(policy_text: str, scorer: str, digests: Sequence[str]) -> Insertion:
    """What to paste so that a scorer allows these digests. The scorer may have no entry yet."""
    path = ("scorers", scorer, "allow")
    try:
        insertion = _insertion(policy_text, path, digests)
        if _load(insertion.applied_to(policy_text)) == _expected(policy_text, scorer, digests):
            return insertion
    except YAMLError:
        pass
    # The entry is shared through an anchor or a merge key, or is laid out in some rare way.
    return Insertion("\n".join(_block(path, 2, digests, 0)), ".".join(path[:2]))


def _insertion(text: str, path: Sequence[str], digests: Sequence[str]) -> Insertion:
    node: Node = YAML(typ="safe", pure=True).compose(text)
    key, depth = None, 0
    while depth < len(path) and isinstance(node, MappingNode):
        found = [pair for pair in node.value if pair[0].value == path[depth]]
        if not found:
            break
        (key, node), depth = found[0], depth + 1
    under = ".".join(path[:depth])
    if isinstance(node, CollectionNode) and node.flow_style:
        inside = _flow(path, depth, digests) + (", " if node.value else "")
        return Insertion(inside, under, node.start_mark.line + 1, node.start_mark.column + 1)
    if isinstance(node, MappingNode):
        indent = node.value[0][0].start_mark.column
    elif isinstance(node, CollectionNode):
        indent = node.start_mark.column
    else:  # The key has no value, as when all its entries are commented out.
        indent = (key.start_mark.column if key else 0) + _INDENT
    line = key.start_mark.line + 1 if key else text.rstrip().count("\n") + 1
    return Insertion("\n".join(_block(path, depth, digests, indent)), under, line)


def _block(path: Sequence[str], depth: int, digests: Sequence[str], indent: int) -> list[str]:
    """The lines of all that is missing, from the key at `depth` down."""
    margin = " " * indent
    if depth == len(path):
        return [f"{margin}- {_entry(digest)}" for digest in digests]
    typed = [f"{margin}{' ' * _INDENT}type: {path[1]}"] if depth == 1 else []
    inner = _block(path, depth + 1, digests, indent + _INDENT)
    return [f"{margin}{_key(path[depth])}:", *typed, *inner]


def _flow(path: Sequence[str], depth: int, digests: Sequence[str]) -> str:
    """As `_block`, within brackets. It is JSON, so that a policy in JSON stays so."""
    value: Any = [{"digest": digest} for digest in digests]
    for place in reversed(range(depth, len(path))):
        value = {path[place]: ({"type": path[1]} | value) if place == 1 else value}
    return json.dumps(value, ensure_ascii=False)[1:-1]


def _entry(digest: str) -> str:
    return f'{{digest: "{digest}"}}'


def _key(name: str) -> str:
    return name if _PLAIN_KEY.fullmatch(name) else json.dumps(name, ensure_ascii=False)


def _load(text: str) -> Any:
    return YAML(typ="safe", pure=True).load(text)


def _expected(text: str, scorer: str, digests: Sequence[str]) -> Any:
    """The policy's content with the digests added, and with nothing else changed."""
    content = _load(text)
    scorers = content.get("scorers") or {}
    entry = scorers.get(scorer, {"type": scorer})
    allow = [*({"digest": digest} for digest in digests), *(entry.get("allow") or ())]
    return content | {"scorers": scorers | {scorer: entry | {"allow": allow}}}
