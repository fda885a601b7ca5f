"""A policy's text, made fit to store."""

import re
from collections.abc import Iterator

from ruamel.yaml import YAML, MappingNode, Node, SequenceNode

from gateway.console.overview import summaries
from gateway.core.status import PolicyRecord
from gateway.core.text import marker
from gateway.policy.policy import Policy
from gateway.scorers.masking import Masker

_SECRET_KEY = re.compile(
    r"(?i)(^|[_-])(api_?key|key|tokens?|secret|password|credentials?|authorization)$"
    r"|^(redis_url|store_url|webhook|slack|headers|args|otlp)$"
)
_SECRET_MAPPINGS = ("headers", "args", "otlp")
_VARIABLE = re.compile(r"\$\{[A-Za-z_]\w*\}")
_URL_SECRETS = re.compile(r"(?<=://)[^/\s@]+(?=@)|(?<=[?&])[\w.-]+=(?!\$\{\w+\})[^\s&\"',}\]]+")
_COMMENT = re.compile(r"[ \t]*#[^\r\n]*")
_HIDDEN = marker("credential")


def record_of(policy: Policy) -> PolicyRecord:
    rules = summaries(policy)
    text = Masker(policy.maskers).mask(_without_credentials(_without_comments(policy.text)))
    return PolicyRecord(
        hash=policy.hash, name=policy.name, enforced=policy.enforced, text=text, rules=rules
    )


def _without_comments(text: str) -> str:
    """An old token is often left in one, where nothing says what it is."""
    parts: list[str] = []
    position = 0
    for token in YAML(typ="safe", pure=True).scan(text):
        start, end = max(position, token.start_mark.index), token.end_mark.index
        parts += _COMMENT.sub("", text[position:start]), text[start:end]
        position = max(position, end)
    return re.sub(r"(\r?\n){3,}", r"\1\1", "".join(parts)).lstrip("\r\n")


def _without_credentials(text: str) -> str:
    root = YAML(typ="safe", pure=True).compose(text)
    places = {(n.start_mark.index, n.end_mark.index) for n in _secrets(root, False, set())}
    for start, end in sorted(places, reverse=True):
        ending = "\n" if text[start:end].endswith("\n") else ""
        text = f'{text[:start]}"{_HIDDEN}"{ending}{text[end:]}'
    return _URL_SECRETS.sub(_HIDDEN, text)


def _secrets(node: Node, secret: bool, seen: set[tuple[int, bool]]) -> Iterator[Node]:
    """An alias leads to the node that it stands for, so that is hidden where it was written."""
    if (id(node), secret) in seen:
        return
    seen.add((id(node), secret))
    if isinstance(node, MappingNode):
        for key, value in node.value:
            configured = not isinstance(value, MappingNode) or key.value in _SECRET_MAPPINGS
            inside = secret or (configured and _SECRET_KEY.search(str(key.value)) is not None)
            yield from _secrets(value, inside, seen)
    elif isinstance(node, SequenceNode):
        for item in node.value:
            yield from _secrets(item, secret, seen)
    elif secret and str(node.tag).endswith(("str", "int")) and not _VARIABLE.fullmatch(node.value):
        yield node
