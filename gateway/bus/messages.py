"""The bus's wire format: `{"v": 1, "kind": "event", "body": {...}}`.

Readers ignore unknown fields, so a new field with a default needs no new version.
"""

import json
import re
from base64 import urlsafe_b64encode
from collections.abc import Callable
from typing import Any, cast

from pydantic import ConfigDict, TypeAdapter, with_config
from pydantic_core import PydanticSerializationError, from_json

from gateway.bus.transport import EVENTS, BusMessage, job_stream
from gateway.core.event import Event, Job, Report
from gateway.core.status import PolicyRecord, Status
from gateway.core.text import well_formed

type Item = Event | Job | Report | Status | PolicyRecord

VERSION = 1
UPGRADES: dict[int, Callable[[dict[str, Any]], dict[str, Any]]] = {}
"""For each older version, a function that turns its envelope into the next version's."""

_UNMASKED = re.compile(rb'"raw": ?true|"data": ?"[^"]')
_KINDS = {Event: "event", Job: "job", Report: "report", Status: "status", PolicyRecord: "policy"}
# JSON has no infinity or NaN. One that was let in would be stored as null, which cannot be read.
_finite = with_config(ConfigDict(allow_inf_nan=False))
_ADAPTERS: dict[str, TypeAdapter[Any]] = {
    kind: TypeAdapter(_finite(cls)) for cls, kind in _KINDS.items()
}


class InvalidMessage(ValueError):
    """A bus message cannot be decoded. The error says why, and quotes nothing."""


def to_json(item: Item) -> bytes:
    adapter = _ADAPTERS[_KINDS[type(item)]]
    try:
        # A warning would quote the value that it is about.
        return adapter.dump_json(item, warnings=False)
    except PydanticSerializationError:
        # Rare: a lone surrogate, or metadata that JSON has no form for.
        plain = adapter.dump_python(item, warnings=False)
        return well_formed(json.dumps(plain, ensure_ascii=False, default=_stand_in)).encode()


def parse_json[T: Item](cls: type[T], text: str) -> T:
    return cast(T, _ADAPTERS[_KINDS[cls]].validate_json(text))


def _stand_in(value: object) -> str:
    return urlsafe_b64encode(value).decode() if type(value) is bytes else type(value).__name__


def encode(item: Item) -> BusMessage:
    stream = job_stream(item.queue, bool(item.reply_to)) if isinstance(item, Job) else EVENTS
    kind = _KINDS[type(item)].encode()
    return BusMessage(stream, b'{"v":%d,"kind":"%b","body":%b}' % (VERSION, kind, to_json(item)))


def may_be_unmasked(body: bytes) -> bool:
    """Whether a message looks like a job with raw text or media, whatever its version or state."""
    return _UNMASKED.search(body) is not None


def decode(body: bytes) -> Item:
    try:
        envelope = from_json(body)
        version = envelope["v"]
        if version <= VERSION:
            for older in range(version, VERSION):
                envelope = UPGRADES[older](envelope)
            item: Item = _ADAPTERS[envelope["kind"]].validate_python(envelope["body"])
            return item
    except (ValueError, LookupError, TypeError):
        raise InvalidMessage("it is not a Scoregate message, or it is damaged") from None
    raise InvalidMessage(f"it has version {version}, and this Scoregate reads up to {VERSION}")
