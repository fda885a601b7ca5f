"""What an app sends to the Responses API."""

import re

from gateway.core.conversation import Role
from gateway.wire.document import Object, Path, child, string
from gateway.wire.formats.base import names_json, new_request
from gateway.wire.request import OPAQUE, Request

REQUEST_OPAQUE = OPAQUE | {
    *("call_id", "approval_request_id", "caller_id", "container_id", "previous_response_id"),
    *("conversation", "file_id", "file_ids", "vector_store_ids", "connector_id", "fingerprint"),
    *("file_data", "input_audio", "detail", "status", "phase", "name", "include"),
}

_ROLES: dict[str, Role] = {"system": "system", "developer": "system", "assistant": "assistant"}
_STORED = ("previous_response_id", "conversation", "prompt")
_FETCHED = re.compile(r"/responses/([^/]+)(?:/cancel)?/?$")
RESULT_KEYS = ("output", "outputs", "result", "results", "error")
"""Where an item holds what a tool gave back."""


def is_call(kind: str) -> bool:
    return kind.endswith("_call") or kind in ("mcp_approval_request", "program")


def is_result(kind: str) -> bool:
    return kind.endswith("_output") or kind == "mcp_list_tools"


def tool_name(item: Object) -> str:
    """A built-in tool goes by its type: `web_search` for a `web_search_call`."""
    kind = string(item, "type")
    return string(item, "name") or kind.removesuffix("_output").removesuffix("_call")


def compaction_handles(item: Object) -> list[str]:
    content = string(item, "encrypted_content")
    return [content] if content and item.get("type") == "compaction" else []


def wants_json(body: Object) -> bool:
    return names_json(child(body, "text"), "format")


def read_request(body: Object, path: str) -> Request:
    request = new_request(body, wants_json(body))
    request.chains, request.stored = True, body.get("store") is not False
    conversation = string(body, "conversation") or string(child(body, "conversation"), "id")
    request.appends = bool(conversation)
    fetched = _FETCHED.search(path) if not body else None
    handles = (conversation, string(body, "previous_response_id"), fetched and fetched[1])
    request.handles += filter(None, handles)
    # Fetching or cancelling a stored response sends no body.
    if not body or any(body.get(key) for key in _STORED):
        request.hidden_prompt = "the prompt is stored at the provider"
    request.content("system", body, (), "instructions", REQUEST_OPAQUE)
    request.messages(body, (), "input", read_sent_item)
    if type(body.get("input")) is str:
        request.content("user", body, (), "input", REQUEST_OPAQUE)
    variables = child(child(body, "prompt"), "variables")
    for name in list(variables):  # The app chooses these names, so none is opaque.
        request.content("user", variables, ("prompt", "variables"), name, REQUEST_OPAQUE)
    return request


def read_sent_item(request: Request, item: Object, at: Path) -> None:
    kind, tools = string(item, "type"), request.tool_names
    if kind in ("reasoning", "compaction"):
        signed = bool(item.get("signature"))
        request.handles += compaction_handles(item)
        request.sweep("assistant", item, at, REQUEST_OPAQUE, channel="reasoning", signed=signed)
    elif is_call(kind):
        tool = tools[string(item, "call_id")] = tool_name(item)
        if kind == "image_generation_call":
            item.pop("result", None)
        results = {key: item.pop(key) for key in RESULT_KEYS if item.get(key)}
        request.data("assistant", item, at, "arguments", "tool_call", tool)
        request.sweep("assistant", item, at, REQUEST_OPAQUE, channel="tool_call", tool=tool)
        request.sweep("tool", results, at, REQUEST_OPAQUE, tool=tool)
    elif is_result(kind):
        # With `previous_response_id`, the call that names a function is out of sight.
        built_in = None if kind.startswith(("function", "custom")) else tool_name(item)
        called = tools.get(string(item, "call_id")) or string(item, "name") or built_in
        request.sweep("tool", item, at, REQUEST_OPAQUE, tool=called)
    else:
        request.sweep(_ROLES.get(string(item, "role"), "user"), item, at, REQUEST_OPAQUE)
