"""One scripted exchange in OpenAI's chat format: what is sent, what came back, and when."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

from benchmarks.scorers import PROMPT
from benchmarks.texts import ADDRESS, Message

MODEL = "gpt-4o-mini"
EVENT_CHARS = 5
EVENT_GAP = 0.01
TICKET = re.compile(rb"\(ticket (\d+)\)")
"""Ends each request's last turn, which tells the upstream what to reply through any proxy."""
MARK = re.compile(r"\[REDACTED:[^\]]+\]|\[[A-Z_]+_REDACTED\]")

_ENVELOPE = {
    "id": "chatcmpl-Bq7TzKx2mVd94LrWc1HnYe8sPaUfG",
    "created": 1_760_000_000,
    "model": MODEL,
    "service_tier": "default",
    "system_fingerprint": "fp_5c1e07ab93",
}
_LETTERS = b"q7ZtB0xKfM3aVw9LcRj5NyE1uHs8GdP2oTi6WbXe4AkCnYr0FmDv7SgJzUl3OhQ"
_tickets = count(1)


class Wrong(Exception):
    """A contender misbehaved, so its figures would mean nothing."""


def to_json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def _document(kind: str, finish: str | None, choice: Message, **more: object) -> bytes:
    choices = [{"index": 0, **choice, "logprobs": None, "finish_reason": finish}]
    return to_json({**_ENVELOPE, "object": kind, "choices": choices, **more})


def _event(delta: Message, finish: str | None = None, padding: str = "Xk") -> bytes:
    chunk = _document("chat.completion.chunk", finish, {"delta": delta}, obfuscation=padding)
    return b"data: %s\n\n" % chunk


def padding(number: int) -> bytes:
    """The letters that OpenAI adds to an event to hide its length. They differ every time."""
    return _LETTERS[number * 7 % 47 :][: number * 5 % 16]


_OPENING = _event({"role": "assistant", "content": "", "refusal": None})
_TOKEN = _event({"content": "?"}, padding="?").replace(b'"?"', b"%s", 1).replace(b"?", b"%s")
_CLOSING = _event({}, "stop") + b"data: [DONE]\n\n"


class Chat:
    """A request, the reply that the upstream is to give, and what the client received."""

    path = "/v1/chat/completions"

    def __init__(
        self,
        text: str,
        *,
        stream: bool = False,
        gap: float = EVENT_GAP,
        event_chars: int = EVENT_CHARS,
        prompt: str = PROMPT,
        history: Sequence[Message] = (),
    ) -> None:
        self.ticket = next(_tickets)
        self.text, self.stream, self.gap, self.event_chars = text, stream, gap, event_chars
        question = {"role": "user", "content": f"Please go on. (ticket {self.ticket})"}
        messages = [{"role": "system", "content": prompt}, *history, question]
        self.request = to_json(self._request(messages))
        self.reply = list(self._frames())

        self.began = self.ended = 0.0
        self.status = 0
        self.head = b""
        self.arrivals: list[tuple[float, bytes]] = []
        self.departures: list[float] = []
        """When the upstream sent each frame of a stream."""
        self.upstream_saw_address = False

    def _request(self, messages: list[Message]) -> Message:
        return {"model": MODEL, "stream": self.stream, "messages": messages}

    def _deltas(self) -> list[str]:
        size = self.event_chars
        return [self.text[at : at + size] for at in range(0, len(self.text), size)]

    def _frames(self) -> Iterator[bytes]:
        if not self.stream:
            message = {"role": "assistant", "content": self.text, "refusal": None}
            usage = {"prompt_tokens": 240, "completion_tokens": 230, "total_tokens": 470}
            yield _document("chat.completion", "stop", {"message": message}, usage=usage)
            return
        for number, delta in enumerate(self._deltas()):
            token = _TOKEN % (to_json(delta), padding(number))
            yield token if number else _OPENING + token
        yield _CLOSING

    @property
    def seconds(self) -> float:
        return self.ended - self.began

    def choices(self) -> Iterator[tuple[float, Any]]:
        """Each choice that the client got, with its time of arrival."""
        if not self.stream:
            yield self.ended, json.loads(b"".join(data for _, data in self.arrivals))["choices"][0]
            return
        for time, event in self.events():
            yield from ((time, one) for one in event.get("choices", ()))

    def events(self) -> Iterator[tuple[float, Any]]:
        """The JSON of each event that the client got, with its time of arrival."""
        rest = b""
        for time, data in self.arrivals:
            *lines, rest = (rest + data).split(b"\n")
            yield from ((time, json.loads(line[5:])) for line in lines if line[:7] == b"data: {")

    def is_finished(self) -> bool:
        return any(one.get("finish_reason") == "stop" for _, one in self.choices())

    def tokens(self) -> list[tuple[float, str]]:
        key = "delta" if self.stream else "message"
        return [(at, text) for at, one in self.choices() if (text := one[key].get("content"))]

    def received(self) -> str:
        return "".join(text for _, text in self.tokens())

    def check(self) -> None:
        """The reply must be whole and its own, apart from redactions: real answers earn some."""
        if self.status != 200:
            raise Wrong(f"a request got status {self.status}")
        if not self.is_finished():
            raise Wrong("a reply was blocked or cut short")
        if not _only_redacted(self.text, self.received()):
            raise Wrong("a reply differs from the upstream's by more than redactions")

    def check_redacted(self) -> None:
        self.check()
        if ADDRESS in (received := self.received()) or not MARK.search(received[-200:]):
            raise Wrong("a planted address was not redacted")


def _only_redacted(sent: str, received: str) -> bool:
    if received == sent:
        return True
    first, *others = MARK.split(received)
    if not others or not sent.startswith(first):
        return False
    at = len(first)
    for part in others[:-1]:
        if (found := sent.find(part, at)) < 0:
            return False
        at = found + len(part)
    return sent[at:].endswith(others[-1])
