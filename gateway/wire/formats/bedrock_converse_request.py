"""Reading a request in the Converse shape."""

import base64

from gateway.core.conversation import Role
from gateway.core.limits import Unreadable
from gateway.wire import request as requests
from gateway.wire.content import Source, Text
from gateway.wire.document import Object, Path, child, children, string
from gateway.wire.formats.bedrock import model_in
from gateway.wire.request import Remnant, Request, Said

OPAQUE = requests.OPAQUE | {
    *("toolUseId", "name", "status", "format", "bytes", "s3Location", "redactedContent"),
    *("cachePoint", "qualifiers", "guardrailConfig", "schemaVersion"),
}

_ROLES: dict[str, Role] = {"system": "system", "assistant": "assistant"}


def read(body: Object, path: str) -> Request:
    request = Request(
        model=model_in(path),
        stream=path.lower().endswith("-stream"),
        structured=bool(child(body, "outputConfig").get("textFormat")),
    )
    if ":prompt/" in (request.model or ""):
        request.hidden_prompt = "it is a managed prompt, stored at the provider"
    _read_turns(request, body, ())
    request.content("user", body, (), "promptVariables", frozenset())
    # Counting tokens wraps a request for either API.
    counted = child(body, "input")
    _read_turns(request, child(counted, "converse"), ("input", "converse"))
    _read_encoded(request, child(counted, "invokeModel"), ("input", "invokeModel"))
    return request


def _read_turns(request: Request, body: Object, at: Path) -> None:
    request.content("system", body, at, "system", OPAQUE)
    tools: dict[str, str] = {}
    for message, message_at in children(body, at, "messages"):
        role = _ROLES.get(string(message, "role"), "user")
        blocks = list(children(message, message_at, "content"))
        if role == "assistant":
            request.remnants += _remnants(blocks)
        for block, block_at in blocks:
            _read_block(request, role, block, block_at, tools)
        request.sweep(role, message, message_at, OPAQUE)


def _read_block(
    request: Request, role: Role, block: Object, at: Path, tools: dict[str, str]
) -> None:
    if use := child(block, "toolUse"):
        name = tools[string(use, "toolUseId")] = string(use, "name")
        request.data(role, use, (*at, "toolUse"), "input", "tool_call", name)
    tool = tools.get(string(child(block, "toolResult"), "toolUseId"))
    request.content("tool", block, at, "toolResult", OPAQUE, tool=tool)
    signed = bool(_reasoning(block).get("signature"))
    request.content(role, block, at, "reasoningContent", OPAQUE, channel="reasoning", signed=signed)
    request.sweep(role, block, at, OPAQUE)


def _reasoning(block: Object) -> Object:
    return child(child(block, "reasoningContent"), "reasoningText")


def _remnants(blocks: list[tuple[Object, Path]]) -> list[Remnant]:
    """Reasoning that a block cut off before its signature, and text that a redaction emptied."""
    text = "".join(string(block, "text") for block, _ in blocks)
    return [
        Remnant(at, text)
        for block, at in blocks
        if block == {"text": ""} or (_reasoning(block) and not _reasoning(block).get("signature"))
        if text
    ]


def _read_encoded(request: Request, node: Object, at: Path) -> None:
    if encoded := string(node, "body"):
        node["body"] = None
        try:
            text = base64.b64decode(encoded, validate=True).decode()
        except ValueError:
            raise Unreadable("the body to count is not text in base64") from None
        source = Source("input.invokeModel.body", json=True)
        request.said.append(Said("user", [Text(source, text, (*at, "body"), _encode, True)]))


def _encode(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
