"""An event as it is stored: a body that lists can serve unparsed, and its text apart from that."""

from dataclasses import replace
from datetime import UTC, datetime

from pydantic_core import from_json, to_json

from gateway.bus import messages
from gateway.bus.damage import check_json
from gateway.core.conversation import Turn
from gateway.core.event import Event


def timestamp(seconds: float) -> str:
    """Unix seconds, in the form of `Event.time`."""
    return time_of(datetime.fromtimestamp(seconds, UTC))


def time_of(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="microseconds")


def body_of(event: Event) -> str:
    """The event's JSON, with the two fields that are derived from the others."""
    refusal, escaped = (to_json(flag).decode() for flag in (event.refusal, event.escaped))
    return f'{messages.to_json(event).decode()[:-1]},"refusal":{refusal},"escaped":{escaped}}}'


def current(body: str) -> str:
    """A stored body as it is served. One that an older release stored gains the newer fields."""
    check_json(body)
    has_escaped = body.endswith((',"escaped":true}', ',"escaped":false}'))
    return body if has_escaped and ',"parent_span_id":' in body else body_of(parse(body))


def listed(event: Event) -> str:
    """The event's JSON as lists show it, without its text."""
    if _has_text(event):
        pieces = tuple(replace(piece, text=None) for piece in event.pieces)
        event = replace(event, pieces=pieces, turns=())
    return body_of(event)


def text_of(event: Event) -> str | None:
    if not _has_text(event):
        return None
    turns = [(turn.role, turn.text) for turn in event.turns]
    return to_json({"pieces": [piece.text for piece in event.pieces], "turns": turns}).decode()


def parse(body: str, text: str | None = None) -> Event:
    check_json(body)
    event = messages.parse_json(Event, body)
    if text is None:
        return event
    kept = from_json(text)
    pieces = (replace(p, text=t) for p, t in zip(event.pieces, kept["pieces"], strict=True))
    return replace(event, pieces=tuple(pieces), turns=tuple(Turn(*turn) for turn in kept["turns"]))


def _has_text(event: Event) -> bool:
    return bool(event.turns) or any(piece.text is not None for piece in event.pieces)
