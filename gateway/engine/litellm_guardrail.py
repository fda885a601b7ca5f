"""LiteLLM's generic guardrail protocol, on top of the check API.

LiteLLM calls once with a request and again with its reply, and each call is one event. The second
call does not repeat the request, so this process remembers that for the scorers that need it.

A call does not say whether the reply is a stream, nor whether LiteLLM has held that back. The
operator says so in a header. Without it, no flagged span of a reply is recorded as stopped.
"""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from cachetools import TTLCache
from pydantic import BaseModel, ValidationError

from gateway.core.event import Event
from gateway.engine.cases import CHAT_PATH, mistakes_in
from gateway.engine.check_call import BadCall, Protocol, Script
from gateway.engine.events import RequestHead
from gateway.engine.identity import HEADERS, OWN_HEADERS
from gateway.engine.rehearsal import Outcome, refusal_of
from gateway.policy.policy import Policy
from gateway.wire.document import Object, dump
from gateway.wire.formats.openai_chat import OpenAIChat

STREAMS_HEADER = "x-scoregate-streams"
"""`buffered` if LiteLLM holds each stream until it is judged, or `none` if no app streams."""

_REMEMBERED_BYTES, _REMEMBERED_SECONDS = 64 * 1024 * 1024, 1800
_WITHHELD = "[present]"
"""What LiteLLM sends for the value of a header that it was not told to pass on."""
_USER_KEYS = ("user_api_key_end_user_id", "user_api_key_user_id")
_FIXED_CALLS = "LiteLLM cannot edit a reply's tool call, so it is blocked"
_FIXED_STREAMS = "LiteLLM cannot redact a buffered stream, so a reply that needs it is blocked"
_NO_REQUEST = "LiteLLM did not show this process the request"
_MAY_HAVE_STREAMED = "if this reply was a stream, LiteLLM may have let it through as it was"
_MAY_HAVE_COPIES = "LiteLLM shows no reasoning or logprobs, so a copy in those was not redacted"
_MAY_HAVE_BEEN_SENT = "in its during_call mode, LiteLLM has sent this request as it was"
_MAY_KEEP_STAND_INS = "if this reply was a stream, LiteLLM may have left its stand-ins in it"


class _Call(BaseModel):
    """The fields of LiteLLM's call that are used. It adds others from version to version."""

    input_type: Literal["request", "response"]
    litellm_call_id: str | None = None
    model: str | None = None
    texts: list[str] | None = None
    images: list[str] | None = None
    structured_messages: list[dict[str, Any]] | None = None
    tools: list[dict[str, Any]] | None = None
    tool_calls: list[dict[str, Any]] | None = None
    request_data: dict[str, Any] | None = None
    request_headers: dict[str, str] | None = None


class LiteLlmGuardrail:
    """Turns each call into an exchange, and that exchange's outcome into LiteLLM's verdict."""

    def __init__(self) -> None:
        self._requests: TTLCache[tuple[str | None, str], bytes] = TTLCache(
            _REMEMBERED_BYTES, _REMEMBERED_SECONDS, getsizeof=lambda body: len(body) + 500
        )

    def protocol(self, streams: str | None) -> Protocol:
        """The protocol for a call that has this value in `STREAMS_HEADER`."""
        return partial(self._script, streams)

    def _script(
        self, streams: str | None, body: Object, caller: RequestHead, policy: Policy
    ) -> Script:
        if streams not in (None, "buffered", "none"):
            raise BadCall(400, "bad_case", f"{STREAMS_HEADER} should be 'buffered' or 'none'")
        try:
            call = _Call.model_validate(body)
        except ValidationError as error:
            problem = f"this is not a call of LiteLLM's guardrail: {mistakes_in(error, _Call)}"
            raise BadCall(400, "bad_case", problem) from None
        ids = {**_ids(call), **caller.id_headers}
        head = replace(caller, upstream="litellm", api=OpenAIChat, path=CHAT_PATH, id_headers=ids)
        key = caller.app, (call.litellm_call_id or "")[:128]
        if call.input_type == "request":
            request = _request(call)
            if call.litellm_call_id:
                self._remember(key, dump(request))
            answer = partial(_request_verdict, call, request, streams, policy)
            return Script(replace(head, reads_reply=False), request, None, answer)
        if known := self._requests.get(key):
            request = json.loads(known)
        else:
            request = {"model": call.model, "messages": call.structured_messages or []}
        missing = None if known or call.structured_messages else _NO_REQUEST
        head = replace(head, request_judged=True, request_missing=missing)
        answer = partial(_reply_verdict, call, streams, missing, policy)
        return Script(head, request, _reply(call), answer)

    def _remember(self, key: tuple[str | None, str], request: bytes) -> None:
        """LiteLLM's clients can choose a call's id. One that two requests share stands for none."""
        fits = len(request) < _REMEMBERED_BYTES // 4
        is_unique = self._requests.get(key, request) == request
        self._requests[key] = request if fits and is_unique else b""


def _ids(call: _Call) -> dict[str, str]:
    given = {name.lower(): value for name, value in (call.request_headers or {}).items()}
    ids = {name: given[name] for name in HEADERS if given.get(name, _WITHHELD) != _WITHHELD}
    users = ((call.request_data or {}).get(key) for key in _USER_KEYS)
    if user := next((user for user in users if user and user != "default_user_id"), None):
        ids.setdefault(OWN_HEADERS[0], str(user))
    return ids


def _request(call: _Call) -> Object:
    """The request as an OpenAI chat. Routes other than chat give texts and no messages."""
    messages = list(call.structured_messages or ())
    if not messages and call.tool_calls:
        messages.append({"role": "assistant", "tool_calls": call.tool_calls})
    shown = set(_strings(messages))
    messages += [{"role": "user", "content": t} for t in call.texts or () if t not in shown]
    return {"model": call.model, "messages": messages, "tools": call.tools}


def _reply(call: _Call) -> Object:
    """The reply as an OpenAI chat completion.

    LiteLLM does not say whether several texts are choices or the blocks of one answer. A client of
    Anthropic's API gets blocks, and joins them. For any other client, each text is a choice.
    """
    texts = call.texts or ()
    messages: list[Object] = [{"content": text} for text in texts] or [{}]
    if len(texts) > 1 and "anthropic-version" in map(str.lower, call.request_headers or ()):
        messages = [{"content": [{"type": "text", "text": text} for text in texts]}]
    messages[0] |= {"tool_calls": call.tool_calls, "images": list(map(_image, call.images or ()))}
    choices = [{"index": n, "message": m, "finish_reason": "stop"} for n, m in enumerate(messages)]
    return {"choices": choices}


def _texts(message: Object) -> list[str]:
    """The texts that `_reply` put in a message."""
    content = message.get("content", [])
    return [content] if type(content) is str else [part["text"] for part in content]


def _image(url: str) -> Object:
    return {"type": "image_url", "image_url": {"url": url}}


def _request_verdict(
    call: _Call, request: Object, streams: str | None, policy: Policy, outcome: Outcome
) -> Object:
    verdict = _edit_request(call, request, policy, outcome)
    if streams is None and verdict["action"] != "NONE":
        _note(outcome, _MAY_HAVE_BEEN_SENT)
    return verdict


def _edit_request(call: _Call, request: Object, policy: Policy, outcome: Outcome) -> Object:
    if (reason := refusal_of(outcome, policy)) is not None:
        return {"action": "BLOCKED", "blocked_reason": reason}
    sent = json.loads(outcome.forwarded or b"")
    if sent == request:
        return {"action": "NONE"}
    edits = list(_edits(request["messages"], sent["messages"]))
    texts, edited = call.texts or [], dict(edits)
    verdict = {"action": "GUARDRAIL_INTERVENED", "texts": [edited.get(t, t) for t in texts]}
    if sent["tools"] != call.tools:
        verdict["tools"] = sent["tools"]
    if Counter(old for old, _ in edits) - Counter(texts):  # Some edit is outside the texts.
        messages = call.structured_messages or []
        # LiteLLM takes either the texts or the messages, so the messages must carry every edit.
        count = len(messages)
        if sent["messages"][count:] != request["messages"][count:]:
            return _blocked(outcome, policy, "LiteLLM cannot make this request's edits")
        verdict["structured_messages"] = sent["messages"][:count]
    return verdict


def _reply_verdict(
    call: _Call, streams: str | None, missing: str | None, policy: Policy, outcome: Outcome
) -> Object:
    verdict = _edit_reply(call, streams, policy, outcome)
    assert outcome.event
    event = outcome.event = replace(outcome.event, pseudonymized=0)  # The request's event has them.
    if event.applied == "redact":
        _note(outcome, _MAY_HAVE_COPIES)
    if streams is None and event.applied in ("redact", "block"):
        outcome.event = _as_escaped(outcome.event)
        _note(outcome, _MAY_HAVE_STREAMED)
    if streams != "none" and event.restored and verdict["action"] != "BLOCKED":
        _note(outcome, _MAY_KEEP_STAND_INS)
    if missing:
        _note(outcome, missing)
    return verdict


def _edit_reply(call: _Call, streams: str | None, policy: Policy, outcome: Outcome) -> Object:
    if (reason := refusal_of(outcome, policy)) is not None:
        return {"action": "BLOCKED", "blocked_reason": reason}
    messages = [choice["message"] for choice in json.loads(outcome.body)["choices"]]
    if messages[0]["tool_calls"] != call.tool_calls:
        return _blocked(outcome, policy, _FIXED_CALLS)
    if messages[0]["images"] != list(map(_image, call.images or ())):
        return _blocked(outcome, policy, "LiteLLM cannot edit a reply's image, so it is blocked")
    texts = [text for message in messages for text in _texts(message)]
    if texts == (call.texts or []):
        return {"action": "NONE"}
    if streams == "buffered" and outcome.event and outcome.event.applied == "redact":
        return _blocked(outcome, policy, _FIXED_STREAMS)
    return {"action": "GUARDRAIL_INTERVENED", "texts": texts}


def _blocked(outcome: Outcome, policy: Policy, why: str) -> Object:
    """Block for an edit that cannot be carried out, and have the event say so."""
    event = outcome.event
    assert event
    outcome.event = replace(event, action="block", applied="block", enforced=True, restored=0)
    _note(outcome, why)
    return {"action": "BLOCKED", "blocked_reason": policy.notice_for(event.id)}


def _note(outcome: Outcome, note: str) -> None:
    assert outcome.event
    outcome.event = replace(outcome.event, notes=(*outcome.event.notes, note))


def _as_escaped(event: Event) -> Event:
    """The event, with every span that fired a rule counted as having reached its reader."""
    scores = []
    for score in event.scores:
        spans = (s if s.escaped is None else replace(s, escaped=True) for s in score.spans)
        scores.append(replace(score, spans=tuple(spans)))
    return replace(event, scores=tuple(scores))


def _strings(node: Any) -> Iterator[str]:
    if type(node) is str:
        yield node
    elif type(node) in (dict, list):
        for child in node.values() if type(node) is dict else node:
            yield from _strings(child)


def _edits(old: Any, new: Any) -> Iterator[tuple[str, Any]]:
    """Each string that differs between two documents, with what it became."""
    if old == new:
        return
    if type(old) is type(new) is list and len(old) == len(new):
        for pair in zip(old, new, strict=True):
            yield from _edits(*pair)
    elif type(old) is type(new) is dict and old.keys() == new.keys():
        for key in old:
            yield from _edits(old[key], new[key])
    else:
        yield (old if type(old) is str else json.dumps(old)), new
