"""Reading a Gemini request, where any key may be in camelCase or in snake_case."""

import re
from collections.abc import Iterator
from functools import cache

from gateway.core.conversation import Role
from gateway.core.reply import Channel
from gateway.wire import request as requests
from gateway.wire.document import Object, Path, child, children, string
from gateway.wire.request import Request

TOOL_PARTS: dict[str, tuple[Channel, str]] = {
    "functionCall": ("tool_call", "args"),
    "toolCall": ("tool_call", "args"),
    "executableCode": ("tool_call", "code"),
    "functionResponse": ("tool_result", "response"),
    "toolResponse": ("tool_result", "response"),
    "codeExecutionResult": ("tool_result", "output"),
}
"""Each kind of part that belongs to a tool, with its channel and the key of its payload."""

_ROLES: dict[str, Role] = {
    "model": "assistant",
    "system": "system",
    "function": "tool",
    "tool": "tool",
}
_MODEL = re.compile(r"([^/]+):\w+$")
_MAX_CANDIDATES = 128


@cache
def _snake(key: str) -> str:
    return re.sub("[A-Z]", r"_\g<0>", key).lower()


OPAQUE = requests.OPAQUE | {
    spelling
    for key in (
        *("name", "thoughtSignature", "inlineData", "fileUri", "mimeType", "cachedContent"),
        *("toolType", "language", "outcome", "authConfig", "apiAuth", "apiKey"),
    )
    for spelling in (key, _snake(key))
}


def tool_name(kind: str, node: Object) -> str:
    if "code" in kind.lower():
        return "code_execution"
    return string(node, "name") or string(node, _spelt(node, "toolType")).lower()


def read(body: Object, path: str) -> Request:
    in_path = _MODEL.search(path)
    request = Request(
        model=in_path[1] if in_path else string(body, "model").rpartition("/")[2] or None,
        stream=path.lower().endswith(":streamgeneratecontent"),
    )
    _read_prompt(request, body, ())
    for inner, at in _objects(body, (), "generateContentRequest"):
        _read_prompt(request, inner, at)
    config = child(body, _spelt(body, "generationConfig"))
    request.structured = "json" in string(config, _spelt(config, "responseMimeType"))
    count = config.get(_spelt(config, "candidateCount"))
    if type(count) is int and count > 0:
        request.choices = min(count, _MAX_CANDIDATES)
    return request


def _spelt(node: Object, key: str) -> str:
    return key if node.get(key) is not None else _snake(key)


def _objects(node: Object, at: Path, key: str) -> Iterator[tuple[Object, Path]]:
    """The API takes a lone object wherever it takes a list."""
    spelling = _spelt(node, key)
    if type(node.get(spelling)) is dict:
        yield node[spelling], (*at, spelling)
    yield from children(node, at, spelling)


def _read_prompt(request: Request, body: Object, at: Path) -> None:
    if body.get(_spelt(body, "cachedContent")):
        request.hidden_prompt = "it may be in cached content at the provider"
    request.content("system", body, at, _spelt(body, "systemInstruction"), OPAQUE)
    for content, content_at in _objects(body, at, "contents"):
        role = _ROLES.get(string(content, "role").lower(), "user")
        for part, part_at in _objects(content, content_at, "parts"):
            _read_part(request, role, part, part_at)
        request.sweep(role, content, content_at, OPAQUE)


def _read_part(request: Request, role: Role, part: Object, at: Path) -> None:
    for kind, (channel, key) in TOOL_PARTS.items():
        for node, node_at in _objects(part, at, kind):
            speaker: Role = "tool" if channel == "tool_result" else role
            tool = tool_name(kind, node)
            if type(node.get(key)) is not str:
                request.data(speaker, node, node_at, key, channel, tool)
            request.sweep(speaker, node, node_at, OPAQUE, channel=channel, tool=tool)
    request.sweep(role, part, at, OPAQUE, channel="reasoning" if part.get("thought") else None)
