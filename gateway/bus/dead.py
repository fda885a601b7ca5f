"""Dead letters: a line of JSON that says what a message was, and then the message's own bytes."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from gateway.bus.messages import InvalidMessage, decode, encode, may_be_unmasked
from gateway.bus.transport import DEAD, EVENTS, BusDelivery, BusMessage, Transport
from gateway.core.event import Job

RETRIED = "+retried"
"""Ends the id of a job that the operator has retried, so that its report is not a repeat."""

_PAGE = 50
_FIELDS = ("time", "stream", "reason", "event", "scorer", "cannot_retry")


def dead_letter(delivery: BusDelivery, reason: str, job: Job | None) -> BusMessage:
    now = datetime.now(UTC).isoformat(timespec="seconds")
    header: dict[str, Any] = {"v": 1, "time": now, "stream": delivery.stream, "reason": reason}
    body = delivery.body
    if job:
        name = f"{job.event_id} {job.id.removesuffix(RETRIED)}"
        header |= {"id": _digest(name.encode()), "event": job.event_id, "scorer": job.scorer}
        # Letters stay for days, so nothing unmasked goes in one.
        if job.raw:
            header["cannot_retry"], body = "a raw job's text is not kept", b""
        elif job.media or any(piece.data for piece in job.reply.pieces):
            header["cannot_retry"], body = "a job's media is not kept", b""
    elif delivery.stream != EVENTS and may_be_unmasked(body):
        header["cannot_retry"], body = "it may hold raw text or media, so it is not kept", b""
    return BusMessage(DEAD, json.dumps(header).encode() + b"\n" + body)


@dataclass(slots=True)
class DeadLetter:
    """A message that was set aside, as read from the dead stream."""

    id: str
    """This id is the same each time that the same job or message dies."""
    facts: dict[str, str | None]
    """The details that may be shown to an operator."""
    body: bytes = field(repr=False)
    entries: list[BusDelivery] = field(repr=False)
    """Its entries in the dead stream: more than one if the message was delivered twice."""


async def letters(transport: Transport) -> list[DeadLetter]:
    """Every dead letter, oldest first."""
    found: dict[str, DeadLetter] = {}
    after = "0"
    while page := await transport.peek(DEAD, after, _PAGE):
        after = page[-1].id
        for letter in map(_read, page):
            if earlier := found.pop(letter.id, None):
                letter.entries += earlier.entries
            found[letter.id] = letter
    return list(found.values())


async def retry(transport: Transport, letter: DeadLetter) -> str | None:
    """Queue the message again, or say why not. A crash midway repeats it at worst."""
    if why_not := letter.facts["cannot_retry"]:
        return why_not
    message = BusMessage(letter.facts["stream"] or "", letter.body)
    with suppress(InvalidMessage):  # A newer consumer may be able to read it.
        if isinstance(job := decode(letter.body), Job):
            job_id = job.id.removesuffix(RETRIED) + RETRIED
            message = encode(replace(job, id=job_id, reply_to=None, expires=None))
    if await transport.send([message]):
        return "its queue is full"
    await drop(transport, [letter])
    return None


async def drop(transport: Transport, chosen: Sequence[DeadLetter]) -> None:
    entries = [entry for letter in chosen for entry in letter.entries]
    for start in range(0, len(entries), _PAGE):
        await transport.ack(entries[start : start + _PAGE])


def _read(entry: BusDelivery) -> DeadLetter:
    line, _, body = entry.body.partition(b"\n")
    try:
        header = {key: str(value) for key, value in json.loads(line).items()}
    except (ValueError, AttributeError):
        header = {"reason": "the letter itself is damaged"}
    if not (body and "stream" in header):
        header.setdefault("cannot_retry", "its message was not kept")
    facts = {key: header.get(key) for key in _FIELDS}
    return DeadLetter(header.get("id") or _digest(body or entry.id.encode()), facts, body, [entry])


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]
