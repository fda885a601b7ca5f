"""A call to the check API: a request that the gateway itself answers, by rehearsing its body."""

import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from pydantic import ValidationError

from gateway.core.limits import PastLimit, Unreadable
from gateway.core.work import Stop
from gateway.engine import events as ev
from gateway.engine.budget import Budget, Reservation
from gateway.engine.buffers import BodyBuffer
from gateway.engine.cases import Case, mistakes_in
from gateway.engine.exchange import Exchange
from gateway.engine.rehearsal import Outcome, Rehearsal, head_of, verdict
from gateway.engine.response import error_response
from gateway.policy.policy import Policy
from gateway.wire.document import Object, parse
from gateway.wire.formats.base import Format

_ERROR_HEADERS = {408: {"connection": "close"}, 503: {"retry-after": "1"}}


class BadCall(Exception):
    """A call that cannot be judged. The message quotes none of its text."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code

    def response(self, headers: Mapping[str, str] = {}) -> list[ev.Output]:
        body = Format.error_body(self.status, self.code, f"Scoregate: {self}.")
        return error_response(self.status, body, {**_ERROR_HEADERS.get(self.status, {}), **headers})


class Script(NamedTuple):
    """The exchange that a call describes, and how to answer the call once that has been judged.

    `answer` may correct the event, where the caller cannot carry out an edit.
    """

    head: ev.RequestHead
    request: Object
    reply: Object | None
    answer: Callable[[Outcome], Object]


type Protocol = Callable[[Object, ev.RequestHead, Policy], Script]
"""Reads a call's body. Raises `BadCall`."""


def case_script(body: Object, caller: ev.RequestHead, policy: Policy) -> Script:
    """The protocol of `POST /_scoregate/v1/check`."""
    try:
        case = Case.model_validate(body)
        head = head_of(case, caller)
    except ValidationError as error:
        raise BadCall(400, "bad_case", f"this is not a case: {mistakes_in(error)}") from None
    except ValueError as error:
        raise BadCall(400, "bad_case", str(error)) from None
    if case.app not in (None, caller.app):
        raise BadCall(403, "wrong_app", "a case that names an app needs that app's token")
    reply = case.reply_body() if case.has_reply else None
    return Script(head, case.request_body(), reply, lambda done: verdict(case, done, policy))


class CheckCall:
    """Driven as an `Exchange` is, but it never forwards. A call that is refused has no record."""

    def __init__(
        self,
        policy: Policy,
        head: ev.RequestHead,
        budget: Budget,
        protocol: Protocol,
        begin: Callable[[ev.RequestHead], Exchange],
        received: Callable[[BadCall | None], None],
    ) -> None:
        """`begin` makes the exchange for a head, as for a request that is proxied.

        `received` is called once, when the body has been read, refused or abandoned.
        """
        self.head = head
        self._policy, self._protocol, self._begin = policy, protocol, begin
        self._received = received
        self._reservation = Reservation(budget, policy.limits.memory_bytes)
        self._due = time.monotonic() + policy.limits.request_seconds
        self._body: BodyBuffer | None = BodyBuffer()
        self._running: tuple[Script, Rehearsal] | None = None
        self._has_client = True
        self._outputs: deque[ev.Output] = deque()

    def deadline(self) -> float | None:
        if self._running:
            return self._running[1].deadline()
        return self._due if self._body else None

    def receive(self, event: ev.Input) -> None:
        if isinstance(event, ev.ClientLeft | ev.UpstreamFailed):
            self._has_client = False
            self._stop_receiving()
            if self._running:
                self._running[1].receive(ev.ClientLeft())
        elif self._running:
            self._running[1].receive(event)
        elif self._body:
            try:
                self._take(self._body, event)
            except Exception as error:
                bad = error if isinstance(error, BadCall) else _failure(error)
                self._stop_receiving(bad)
                self._outputs += bad.response()

    def next_output(self) -> ev.Output | Stop:
        if self._outputs:
            return self._outputs.popleft()
        if not self._running:
            return Stop.INPUT if self._body else Stop.DONE
        script, rehearsal = self._running
        if isinstance(output := rehearsal.next_output(), ev.Record):
            self._running = None
            if self._has_client:
                self._outputs += _response(script, rehearsal.outcome)
            return replace(output, event=rehearsal.outcome.event or output.event)
        return output

    def _take(self, body: BodyBuffer, event: ev.Input) -> None:
        limits = self._policy.limits
        match event:
            case ev.RequestData(data):
                body.add(data)
                if body.size > limits.body_bytes:
                    raise BadCall(
                        413, "request_unreadable", str(PastLimit("the body", limits, "body_bytes"))
                    )
                if not self._reservation.resize(body.footprint):
                    past = PastLimit("the gateway's memory", limits, "memory_bytes")
                    raise BadCall(503, "overloaded", str(past))
            case ev.Tick(now) if now >= self._due:
                past = PastLimit("the request's time", limits, "request_seconds")
                raise BadCall(408, "request_timeout", str(past))
            case ev.RequestEnd():
                script = self._protocol(self._document(body.take()), self._caller(), self._policy)
                self._stop_receiving()
                exchange = self._begin(script.head)
                self._running = script, Rehearsal(exchange, script.request, script.reply)

    def _caller(self) -> ev.RequestHead:
        """The call's head, less what describes the call's own body."""
        return replace(self.head, encoding="")

    def _document(self, data: bytes) -> Object:
        if self.head.encoding not in ("", "identity"):
            raise BadCall(415, "request_unreadable", "send the body uncompressed")
        try:
            document = parse(data, self._policy.limits)
        except Unreadable as reason:
            status = 413 if isinstance(reason, PastLimit) else 400
            raise BadCall(
                status, "request_unreadable", f"the body cannot be read: {reason}"
            ) from None
        if type(document) is not dict:
            raise BadCall(400, "request_unreadable", "the body should be a JSON object")
        return document

    def _stop_receiving(self, refusal: BadCall | None = None) -> None:
        if self._body:
            self._body = None
            self._reservation.release()
            self._received(refusal)


def _response(script: Script, outcome: Outcome) -> list[ev.Output]:
    """The answer to a call whose exchange has ended. Only a verdict has the status 200."""
    event = outcome.event
    assert event
    headers = {"x-scoregate-id": event.id}
    if (outcome.cut or outcome.status != 200) and event.applied != "block":
        # Its action is `pass`, which a caller must not take for a verdict.
        reason = event.unscanned_reason or "the exchange could not be judged"
        return BadCall(503, "content_unscanned", reason).response(headers)
    try:
        return error_response(200, script.answer(outcome), headers)
    except Exception as error:
        return _failure(error).response(headers)


def _failure(error: Exception) -> BadCall:
    return BadCall(500, "check_failed", f"the check failed with {type(error).__name__}")
