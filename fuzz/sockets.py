"""Every message of a Responses WebSocket is recorded, and in shadow mode is passed on unchanged.

An input is laid out as for `replies`. A line whose type only a client sends is the client's.
"""

import asyncio
import json
import re
from collections import Counter
from functools import cache
from random import Random
from typing import Any

from fuzz.mutation import JSON_WORDS, mutate_lines
from fuzz.replies import head
from fuzz.samples import TEXT
from gateway.core.state import SharedState
from gateway.engine import events as ev
from gateway.engine.budget import Budget
from gateway.engine.exchange import Exchange
from gateway.proxy.background import Background
from gateway.proxy.websocket.peer import SocketMessage
from gateway.proxy.websocket.session import Session
from gateway.runtime.driver import Driver
from gateway.scorers.running import run
from gateway.wire.formats import websocket_format_for
from tests.support import responses
from tests.support.engine import policy

WORDS = [*JSON_WORDS, b'"stream_id": "a", ', b"response.steer", b"response.failed", b"error"]
POLICIES = [
    policy("pii block", mode="shadow"),
    policy({"scorer": "pii", "action": "redact", "direction": "both"}, record="masked"),
    policy("pii block"),
    policy("pii pseudonymize"),
]
_PATH = "/v1/responses"
_FROM_CLIENT = re.compile(rb'"response\.(?:create|steer|inject)"')


@cache
def seeds() -> list[bytes]:
    create = {"type": "response.create"} | responses.request(TEXT, instructions="Be brief.")
    said, called = (
        [{"type": f"response.{kind}", **fields} for kind, fields in responses.events(item)]
        for item in (responses.message("a@fastmail.com"), responses.call({}))
    )
    after = {"previous_response_id": "resp_1"}
    steer = {"type": "response.steer", "input": TEXT} | after
    error = {"type": "error", "status": 429, "error": {"message": TEXT}}
    sessions: list[list[Any]] = [
        [create, *said, {"type": "rate_limits", "note": TEXT}],
        [create, *called, create | after, error],
        [create, said[0], steer, {"type": "response.steer.accepted", "steer": after}, *said[-2:]],
        [each | {"stream_id": lane} for each in (create, said[0], said[-1]) for lane in "ab"],
    ]
    return [
        b"\n".join([head(0, rules), *(json.dumps(message).encode() for message in session)])
        for session in sessions
        for rules in range(len(POLICIES))
    ]


def mutate(data: bytes, random: Random) -> bytes:
    return mutate_lines(data, seeds(), random)


class _Host:
    """The proxy's part: it opens exchanges and keeps their events."""

    def __init__(self, rules: Any) -> None:
        self.background = Background()
        self.opened = 0
        self.records: list[ev.Record] = []
        self._rules, self._budget, self._state = rules, Budget(), SharedState()

    def open(self, head: ev.RequestHead) -> Exchange:
        self.opened += 1
        return Exchange(self._rules, head, self._budget, b"k", self._state)

    def driver_for(self, exchange: Exchange) -> Driver:
        return Driver(exchange, lambda own: run(own.configured, own.reply), self.records.append)


def _advance(session: Session) -> None:
    session.advance()
    while session.deadline() == 0:
        session.advance()


async def _check(rules: Any, lines: list[bytes]) -> None:
    host, match = _Host(rules), websocket_format_for(_PATH)
    assert match
    to_client, to_upstream = list[SocketMessage](), list[SocketMessage]()
    upgrade = ev.RequestHead("test", match.api, path=_PATH, upgrades=True)
    session = Session(
        upgrade, host.open, host, lambda: rules.limits, to_client.append, to_upstream.append
    )
    asked, answered = Counter[SocketMessage](), Counter[SocketMessage]()
    for line in lines:
        message, is_request = SocketMessage(line), _FROM_CLIENT.search(line)
        (asked if is_request else answered)[message] += 1
        (session.from_client if is_request else session.from_upstream)(message)
        _advance(session)
    session.upstream_closed("the upstream hung up")
    _advance(session)
    assert not session.is_busy, "the client waits for ever"
    await host.background.wind_down(5)
    assert len(host.records) == host.opened
    for record in host.records:
        assert "the inspection failed" not in (record.event.unscanned_reason or ""), record.event
    if not rules.enforced:
        found = Counter(to_client)
        assert found == answered, (
            "shadow mode changed a reply",
            answered - found,
            found - answered,
        )
        # A request that still waits for its lane is never sent.
        assert Counter(to_upstream) <= asked, "shadow mode changed a request"


def check(data: bytes) -> None:
    if len(data) >= 4:
        asyncio.run(_check(POLICIES[data[1] % len(POLICIES)], data[3:].split(b"\n")))
