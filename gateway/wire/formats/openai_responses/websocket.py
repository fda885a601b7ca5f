"""What the messages of a Responses WebSocket are about, and how the gateway refuses one."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass

from gateway.core.limits import Limits, Unreadable
from gateway.wire.document import Object, child, dump, parse, string
from gateway.wire.formats.openai_responses.ending import TERMINAL
from gateway.wire.request import Request

CREATE, STEER, INJECT = "response.create", "response.steer", "response.inject"
_KIND = re.compile(rb'"type"\s*:\s*"(response\.[\w.]{1,100})"')
_LANE = re.compile(rb'"stream_id"\s*:\s*"([ !#-\[\]-~]{1,256})"')


@dataclass(frozen=True, slots=True)
class Envelope:
    """The fields of a message that say which response it belongs to. Absent ones are empty."""

    kind: str = ""
    lane: str = ""
    """The `stream_id`. A lane runs one response at a time, and lanes run side by side."""
    response_id: str = ""
    """The response that the message describes."""
    parent: str = ""
    """The response that the message carries on from, steers or adds to."""
    call_id: str = ""
    """The tool call that the message completes, which the app is to answer."""
    status: int = 0
    """The HTTP status of an error."""
    is_broken: bool = False
    """The message is JSON that is malformed or past a limit. `kind` and `lane` are guesses."""

    @property
    def is_acknowledgement(self) -> bool:
        return self.kind.startswith((f"{STEER}.", f"{INJECT}."))

    @property
    def is_response_event(self) -> bool:
        return self.kind.startswith("response.") and not self.is_acknowledgement

    @property
    def begins(self) -> bool:
        return self.kind == "response.created"

    @property
    def ends(self) -> bool:
        return self.kind == "error" or self.kind.removeprefix("response.") in TERMINAL


def envelope_of(payload: bytes, limits: Limits) -> Envelope:
    """This only routes a message. Its exchange reads it strictly, and reports what is wrong."""
    data = _object(payload, limits)
    if not data and b"{" in payload and payload.strip() != b"{}":
        return Envelope(_first(_KIND, payload), _first(_LANE, payload), is_broken=True)
    kind, response, status = string(data, "type"), child(data, "response"), data.get("status")
    holders = (data, response, child(data, "steer"))
    parents = (string(holder, "previous_response_id") for holder in holders)
    is_done = kind == "response.output_item.done"
    return Envelope(
        kind,
        string(data, "stream_id"),
        string(response, "id"),
        next(filter(None, parents), string(data, "response_id")),
        string(child(data, "item"), "call_id") if is_done else "",
        status if kind == "error" and type(status) is int and 400 <= status < 600 else 0,
    )


def system_texts(request: Request) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """A request's system messages, which stay in its history, and instructions, which do not."""
    texts = [text for role, own in request.said if role == "system" for text in own]
    messages = tuple(text.text for text in texts if text.path[0] == "input")
    return messages, tuple(text.text for text in texts if text.path[0] != "input")


def implied_request(parent: str, model: str | None) -> bytes:
    """Stands for the request of a response that the provider begins by itself."""
    return dump({"type": CREATE, "model": model, "previous_response_id": parent})


def error_message(status: int, body: bytes, lane: str, refused: bytes, limits: Limits) -> bytes:
    """The message for an HTTP error of the gateway's. `refused` is the client's message, if any."""
    error, sent = child(_object(body, limits), "error"), _object(refused, limits)
    kind, message = string(sent, "type"), dict[str, object](type="error", status=status)
    # A plain error would tell the client that the response under way has failed.
    if kind == STEER:
        steer = {key: sent.get(key) for key in ("input", "previous_response_id")}
        message = {"type": f"{STEER}.failed", "sequence_number": 0, "steer": steer}
    elif kind == INJECT:
        inject = {key: sent.get(key) for key in ("input", "response_id")}
        message = {"type": f"{INJECT}.failed", "sequence_number": 0, **inject}
    return dump(message | {"error": error} | ({"stream_id": lane} if lane else {}))


def _first(pattern: re.Pattern[bytes], payload: bytes) -> str:
    return found[1].decode() if (found := pattern.search(payload)) else ""


def _object(payload: bytes, limits: Limits) -> Object:
    with suppress(Unreadable):
        if payload and type(data := parse(payload, limits, json.loads)) is dict:
            return data
    return {}
