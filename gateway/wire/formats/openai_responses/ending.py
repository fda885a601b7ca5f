"""Ending a response early, with only what the client has already been sent."""

from copy import deepcopy
from typing import NamedTuple

from gateway.wire.answer import after_text
from gateway.wire.document import Object, child, children, index, string
from gateway.wire.framing.base import Message

TERMINAL = frozenset({"completed", "incomplete", "failed", "cancelled", "done"})
_NOTICE_ID = "msg_scoregate"


class EventSummary(NamedTuple):
    """What an ending needs to know of one event."""

    kind: str
    sequence: int | None
    position: int
    part: int
    text: str
    item: Object


def summary_of(kind: str, event: Object) -> EventSummary:
    sequence = event.get("sequence_number")
    return EventSummary(
        kind,
        sequence if type(sequence) is int else None,
        index(event, "output_index", -1),
        index(event, "content_index", 0),
        string(event, "delta"),
        deepcopy(child(event, "item")) if "item" in event else {},
    )


class SentResponse:
    """The response as the client has it so far, from which a valid ending is built."""

    def __init__(self) -> None:
        self.next_sequence = 0
        self._begun = self._over = False
        self._next_position = 0
        self._done: dict[int, Object] = {}
        self._open_messages: dict[int, Object] = {}
        self._deltas: dict[int, dict[tuple[int, bool], list[str]]] = {}

    def add(self, sent: EventSummary) -> None:
        self._begun = True
        self._over |= sent.kind in TERMINAL
        self.next_sequence = 1 + (self.next_sequence if sent.sequence is None else sent.sequence)
        self._next_position = max(self._next_position, sent.position + 1)
        if sent.kind == "output_item.added" and sent.item.get("type") == "message":
            self._open_messages[sent.position] = sent.item
        elif sent.kind == "output_item.done" and sent.item:
            self._done[sent.position] = sent.item
            self._open_messages.pop(sent.position, None)
            self._deltas.pop(sent.position, None)
        elif sent.kind in ("output_text.delta", "refusal.delta"):
            parts = self._deltas.setdefault(sent.position, {})
            parts.setdefault((sent.part, sent.kind == "refusal.delta"), []).append(sent.text)

    def ending(self, response: Object, notice: str, as_refusal: bool) -> list[Message]:
        """The closing events. Unfinished tool calls are left out: half of one must not be run."""
        if self._over:
            return []
        events = []
        if not self._begun:
            opening: Object = dict(
                response, status="in_progress", incomplete_details=None, output=[]
            )
            events.append(self.event("response.created", response=opening))
        for position, message in self._open_messages.items():
            parts = sorted(self._deltas.get(position, {}).items())
            content = [_part("".join(texts), refusal) for (_, refusal), texts in parts]
            item = self._done[position] = message | {"status": "incomplete", "content": content}
            events.append(self.event("response.output_item.done", output_index=position, item=item))
        output = [item for _, item in sorted(self._done.items())]
        if notice:
            notice = after_text(notice, not as_refusal and any(map(_has_text, output)))
            events += self._notice_events(notice, as_refusal)
            output.append(notice_item(notice, as_refusal))
        return [*events, self.event("response.incomplete", response=response | {"output": output})]

    def _notice_events(self, notice: str, as_refusal: bool) -> list[Message]:
        item, position = notice_item(notice, as_refusal), self._next_position
        where: Object = {"item_id": _NOTICE_ID, "output_index": position, "content_index": 0}
        kind, key = ("refusal", "refusal") if as_refusal else ("output_text", "text")
        beside = where if as_refusal else where | {"logprobs": []}
        empty = item | {"status": "in_progress", "content": []}
        return [
            self.event("response.output_item.added", output_index=position, item=empty),
            self.event("response.content_part.added", **where, part=_part("", as_refusal)),
            self.event(f"response.{kind}.delta", **beside, delta=notice),
            self.event(f"response.{kind}.done", **beside, **{key: notice}),
            self.event("response.content_part.done", **where, part=item["content"][0]),
            self.event("response.output_item.done", output_index=position, item=item),
        ]

    def event(self, kind: str, /, **fields: object) -> Message:
        self.next_sequence += 1
        return Message({"type": kind, "sequence_number": self.next_sequence - 1, **fields}, kind)


def notice_item(notice: str, as_refusal: bool) -> Object:
    return {
        "id": _NOTICE_ID,
        "type": "message",
        "role": "assistant",
        "status": "incomplete",
        "content": [_part(notice, as_refusal)],
    }


def _part(text: str, is_refusal: bool) -> Object:
    if is_refusal:
        return {"type": "refusal", "refusal": text}
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def _has_text(item: Object) -> bool:
    parts = children(item, (), "content")
    return item.get("type") == "message" and any(part.get("text") for part, _ in parts)
