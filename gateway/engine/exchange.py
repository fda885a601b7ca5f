"""One exchange, from the first byte of its request to its event.

A driver passes inputs to `receive`, and carries out what `next_output` returns. The exchange does
no I/O and never blocks. Its last output is exactly one `Record`, whichever stage raises.
"""

import math
import os
import random
import time
import traceback
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from enum import Enum

from gateway.core.event import Event, Job
from gateway.core.limits import PastLimit, Unreadable
from gateway.core.state import SharedState
from gateway.core.work import Stop
from gateway.engine import events as ev
from gateway.engine.audit import MARKER_NOTE, KeptText, markers_in, markers_returned, stored_scores
from gateway.engine.budget import Budget, OverBudget, Reservation
from gateway.engine.buffers import BodyBuffer
from gateway.engine.cache import cache_of
from gateway.engine.decision import Decision, Ruling, merged, on_uneditable, on_unreadable
from gateway.engine.events import Input, Output, Steps
from gateway.engine.history import ConversationHistory
from gateway.engine.identity import BodyIds, Identifier, Identity
from gateway.engine.inspection import ExchangeContext, Inspection
from gateway.engine.learning import worth_reading
from gateway.engine.preparing import prepare_scorers
from gateway.engine.pseudonymizing import Pseudonymizer
from gateway.engine.request import RequestInspector
from gateway.engine.request_body import RequestBody, read_body, repairs
from gateway.engine.request_texts import RequestTexts
from gateway.engine.response import ResponseFilter, error_response
from gateway.engine.restoring import Restorer
from gateway.policy.lockouts import Lockout, Lockouts
from gateway.policy.policy import Policy, Rule
from gateway.wire.formats.base import Format
from gateway.wire.request import Request

_PIECE_COST = 20
"""What it takes to record one piece, in a `TimeSlice`'s units."""


class State(Enum):
    """Where an exchange stands. It only ever moves down this list, and may skip states."""

    RECEIVING = "the request's body is arriving"
    INSPECTING = "the request is being read and scanned"
    FORWARDED = "the upstream has the request, and has not answered"
    RESPONDING = "the response is arriving"
    CLOSED = "the client has had all that it will get, and scoring is being finished"
    RECORDED = "the event has been made"


class Exchange:
    """Owns the state of one request and its response."""

    def __init__(
        self,
        policy: Policy,
        head: ev.RequestHead,
        budget: Budget,
        hash_key: bytes = b"",
        state: SharedState | None = None,
    ) -> None:
        self.id = os.urandom(16).hex()
        self.head = head
        self.state = State.RECEIVING
        self._policy, self._limits = policy, policy.limits
        self._reservation = Reservation(budget, policy.limits.memory_bytes)
        state = state or SharedState()
        self._identifier = Identifier(head.app, hash_key, state, cache_of(policy).label)
        self._identity = Identity()
        history = ConversationHistory(state, hash_key, head.app)
        has_room = self._reservation.reserve_waiting
        self._context = ExchangeContext(policy, self.id, hash_key, has_room, history)
        self._lockouts = Lockouts(policy.lockouts, state)
        self._lockout: Lockout | None = None
        self._matched = [r for r in policy.rules_for(head.app) if head.reads_reply or r.on_request]
        if head.request_judged:  # Its values are still needed, to be restored.
            self._matched = [r for r in self._matched if r.on_reply or r.action == "pseudonymize"]
        self._rules = [rule for rule in self._matched if rule.sample > random.random()]
        self._decision = Decision()
        """What was decided outside the two inspections."""
        self._body = BodyBuffer()
        self._request = Request()
        self._spoken = RequestTexts()
        self._request_size = 0
        self._unread = head.request_missing
        """Why the request could not be read."""
        self._request_side: Inspection | None = None
        self._pseudonymizer: Pseudonymizer | None = None
        self._markers: set[str] = set()
        """The redaction markers that were put in the request."""
        self._markers_returned = 0
        self._response_head: ev.ResponseHead | None = None
        self._response: ResponseFilter | None = None
        self._error: str | None = None
        """What went wrong in transit, where there is no `_response` to say."""
        self._head_sent = False
        self._time = datetime.now(UTC)
        self._times = {"began": time.monotonic()}
        """When each of the things that the event's timings need first happened."""
        self._busy_seconds = 0.0
        self._outputs: deque[Output] = deque()
        self._work = self._run()

    @property
    def request(self) -> Request:
        """The request as its format read it. It is empty until then."""
        return self._request

    @property
    def guards_reply(self) -> bool:
        """Whether an enforced rule can withhold some of the reply."""
        return any(rule.guards and rule.on_reply for rule in self._rules)

    def receive(self, event: Input) -> None:
        """Take an input. This does little work: call `next_output` afterwards."""
        if self.state is State.RECORDED:
            return
        try:
            if outputs := self._receive(event):
                self._emit(outputs)
        except Exception as error:
            self._crash(error)

    def next_output(self) -> Output | Stop:
        """Do a bounded amount of work. Returns the next output, or why there is none."""
        while not self._outputs:
            if self.state is State.RECORDED:
                return Stop.DONE
            began = time.perf_counter()
            try:
                step = next(self._work)
                if isinstance(step, Stop):
                    return step
                self._emit(step)
            except Exception as error:
                self._crash(error)
            finally:
                self._busy_seconds += time.perf_counter() - began
        if self.state is State.RECORDED:
            self._work.close()  # Its locals hold the request and the reply.
        return self._outputs.popleft()

    def discard(self) -> None:
        """End with no `Record`, as the handshake of a WebSocket does once it has succeeded."""
        self.state = State.RECORDED
        self._work.close()
        self._reservation.release()

    def deadline(self) -> float | None:
        """When to send a `Tick`, on the monotonic clock."""
        if self.state is State.RECEIVING:
            return self._times["began"] + self._limits.request_seconds
        if self.state is State.RESPONDING and self._response:
            return self._response.deadline()
        return None

    # Inputs and outputs.

    def _receive(self, event: Input) -> Sequence[Output]:
        if type(event) is ev.ScoreResult:
            for side in self._sides():
                side.deferred.receive(event)
            return ()
        if self.state is State.CLOSED:
            return ()
        if type(event) is ev.ResponseEnd:
            self._mark("response ended")
        elif type(event) is ev.ClientLeft:
            self.state = State.CLOSED
        if self._response:
            return self._response.receive(event)
        match event:
            case ev.RequestData(data) if self.state is State.RECEIVING:
                self._body.add(data)
            case ev.RequestEnd():
                self._mark("request ended")
                if self.state is State.RECEIVING:
                    self.state = State.INSPECTING
            case ev.Tick(now) if now >= (self.deadline() or math.inf):
                late = PastLimit("the request's time", self._limits, "request_seconds")
                self._decision.add(Decision(unscanned=str(late)))
                return self._refusal(408, "request_timeout", late, {"connection": "close"})
            case ev.ResponseHead():
                return self._begin_response(event)
            case ev.ResponseData(data) if data:  # A response that is not read is relayed.
                return [ev.Send(data)]
            case ev.ResponseEnd():
                return [ev.Close()]
            case ev.UpstreamFailed() | ev.ClientLeft():
                self._error = self._error or event.cause
                return [ev.Close(cut=True)] if self._head_sent else ()
        return ()

    def _emit(self, outputs: Sequence[Output]) -> None:
        """Queue outputs for the driver, and make the changes of state that they stand for."""
        for output in outputs:
            if type(output) is ev.Record:
                self.state = State.RECORDED
                self._reservation.release()
                self._request_side = self._response = self._pseudonymizer = None
            elif self.state is State.CLOSED and type(output) is not ev.ScoreRequest:
                continue
            elif type(output) is ev.Forward:
                self.state = State.FORWARDED
                self._mark("forwarded")
            elif type(output) is ev.Head:
                self._head_sent = True
                headers = {**output.headers, "x-scoregate-id": self.id}
                output = ev.Head(output.status, headers, output.own)
            elif type(output) is ev.Close:
                self.state = State.CLOSED
                self._mark("closed")
                if self._response and (reply_id := self._response.api.reply_id):
                    self._identifier.link(reply_id, self._identity)
            self._outputs.append(output)

    def _mark(self, moment: str) -> None:
        self._times.setdefault(moment, time.monotonic())

    def _sides(self) -> list[Inspection]:
        sides = (self._request_side, self._response and self._response.inspection)
        return [side for side in sides if side]

    def _overall(self) -> Decision:
        decisions = [side.decision for side in self._sides()]
        decisions.insert(1 if self._request_side else 0, self._decision)  # In order of time.
        return merged(*decisions)

    # The stages, in order.

    def _run(self) -> Steps[None]:
        yield from self._take_request()
        if self._request_side or (self.head.reads_reply and "forwarded" in self._times):
            yield from self._learn_values()
        while self.state is State.FORWARDED and not self._error:
            yield Stop.INPUT
        if self._response:
            so_far = self._overall()
            self._response.inspection.apply(Ruling(Decision(flagged=so_far.flagged)))
            yield from self._response.run(so_far)
        elif "forwarded" in self._times and not self._response_head:
            self._decision.add(Decision(unscanned="there was no reply"))
            yield self._refusal(502, "upstream_failed", f"{self._error} ({self.head.upstream})")
        while self.state is State.RESPONDING:
            yield Stop.INPUT
        yield from self._finish()

    def _take_request(self) -> Steps[None]:
        head, limits = self.head, self._limits
        if head.id_headers:  # In case the body is never read.
            self._identify(BodyIds())
        if head.api is None:
            yield self._unknown_route()
            return
        raw = None
        try:
            while True:
                if max(self._body.size, head.length or 0) > limits.body_bytes:
                    raise PastLimit("its body", limits, "body_bytes")
                if not self._reservation.resize(self._body.footprint):
                    raise OverBudget
                if self._error or self.state is not State.RECEIVING:
                    break
                yield Stop.INPUT
            if self._error or self.state is State.CLOSED:
                self._decision.add(Decision(unscanned="the request did not arrive whole"))
                return
            raw = self._body.take()
            body = yield from self._read_request(raw)
            self._identify(body.ids._replace(stored=body.ids.stored or body.request.stored))
            if refusal := self._locked_out() or self._history_lost():
                yield refusal
            else:
                yield from self._inspect_request(body, raw)
        except Unreadable as reason:
            yield self._unreadable(reason, raw)
        except OverBudget:
            yield self._overloaded(raw)

    def _read_request(self, raw: bytes) -> Steps[RequestBody]:
        self._request_size = len(raw)
        if self.head.from_scorer and self.head.from_scorer(raw):
            self._rules = [rule for rule in self._rules if not rule.scorer.slow]
            self._decision.add(Decision(notes=["a judge's own call is not judged"]))
        body = yield from read_body(self.head, raw, self._policy, self._reservation.resize)
        if held := self.head.held:
            body.request.held_prompt = held.prompt
            own = body.request.handles
            own[:] = [*own, *held.handles] if self.head.reads_reply else [*held.handles, *own]
        self._request, self._request_size = body.request, max(len(raw), body.footprint())
        self._reservation.resize(self._request_size)
        self._spoken = body.spoken()
        self._rules = [rule for rule in self._rules if rule.takes_model(body.request.model)]
        return body

    def _inspect_request(self, body: RequestBody, raw: bytes) -> Steps[None]:
        policy, request, signed = self._policy, body.request, self.head.signed
        side, inspector, changes = None, None, []
        judged = self.head.request_judged
        rules = [rule for rule in self._rules if rule.on_request]
        if rules := [rule for rule in rules if not judged or rule.action == "pseudonymize"]:
            side = Inspection(self._context, "request", rules, request.conversation)
            self._request_side = side
            if own := [rule for rule in rules if rule.guards and rule.action == "pseudonymize"]:
                self._pseudonymizer = Pseudonymizer(self._context, own, request, body.schemas())
            history, pseudonymizer = self._context.history, self._pseudonymizer
            inspector = RequestInspector(side, cache_of(policy), history, signed, pseudonymizer)
            yield from inspector.scan(body)
            request.conversation = side.deferred.conversation = inspector.conversation()
            if body.upload and body.upload.unread:  # No rule could read these, so none blocks.
                side.apply(Ruling(Decision(unscanned="the request holds a binary file")))
            if hidden := request.hidden_text:
                side.apply(Ruling(on_unreadable(f"the request cannot be read: {hidden}", rules)))
            if any(rule.holds_whole_text for rule in rules):
                yield from side.conclude(set())
                yield from side.await_guards()
            if pseudonymizer and not side.decision.blocked:
                yield from inspector.pseudonymize()
                yield from pseudonymizer.keep_for()
            changes, self._markers = inspector.edits(), markers_in(side.pieces)
        if judged:
            side = self._request_side = None
        if not signed and any(rule.guards for rule in self._rules):
            changes += repairs(request, policy)
        if side and inspector and side.decision.blocked:
            self._strike()
            yield self._blocked_request(side.decision, inspector.refuse())
        else:
            yield [ev.Forward(body.rewrite(changes), edited=True) if changes else ev.Forward(raw)]
        if side and inspector:  # The scorers that do not guard run while the upstream works.
            yield Stop.PAUSE
            yield from side.conclude(set())
            yield from inspector.remember_clean()
            self._strike()
            if "forwarded" in self._times:
                side.mark_delivered()

    def _learn_values(self) -> Steps[None]:
        """Read the request for values that the reply may repeat, while the upstream works."""
        rules = [rule for rule in self._rules if rule.on_reply]
        yield from self._context.learn(rules, worth_reading(self._policy, rules, self._spoken))
        yield from prepare_scorers(rules, self._request.conversation)

    def _begin_response(self, head: ev.ResponseHead) -> Sequence[Output]:
        self.state, self._response_head = State.RESPONDING, head
        self._mark("answered")
        api, request = self.head.reply_api or self.head.api, self._request
        if api is None or not self.head.reads_reply:
            return [ev.Head(head.status, {})]
        inspection = Inspection(
            self._context,
            "response",
            [rule for rule in self._rules if rule.on_reply],
            request.conversation,
            # An error means that no model saw the prompt, so not having read it costs no verdict.
            unread=self._unread if head.status < 300 else None,
            # Thinking that a block cuts short has to be removed when its turn is sent back. Where
            # that will not be possible, it waits for its signature instead.
            hold_signed=self.head.signed or request.structured or not self._policy.wording,
        )
        reserve, size = self._reservation.resize, self._request_size
        context, pseudonymizer = self._context, self._pseudonymizer
        restorer = Restorer(context, pseudonymizer, request.conversation) if pseudonymizer else None
        self._response = ResponseFilter(
            context, head, api, request, inspection, lambda more: reserve(size + more), restorer
        )
        return self._response.start()

    def _finish(self) -> Steps[None]:
        self._mark("delivered")
        sides, kept, jobs = self._sides(), KeptText(self._policy.record), list[Job]()
        self._note_round_trip()
        if any(side.deferred.running for side in sides):
            self._reservation.resize(0)  # The exchange now counts as waiting.
        for side in sides:
            yield from side.wait()
        for side in sides:
            for other in sides:  # What either side flagged is masked in both.
                if other is not side and other.decision.flagged:
                    side.apply(Ruling(Decision(flagged=other.decision.flagged)))
            yield from side.finish()
            jobs += side.deferred.jobs
        self._strike()
        if self._policy.lockouts:
            jobs = [replace(job, subjects=self._identity.subjects) for job in jobs]
        decision = self._overall()
        for side in sides:
            yield from kept.take(side, decision)
            if side.time_slice.spend(_PIECE_COST * len(side.pieces)):
                yield Stop.PAUSE
        yield [self._record(decision, kept, jobs)]

    def _note_round_trip(self) -> None:
        """Note what came back of the edits to the request."""
        if not (response := self._response):
            return
        if pseudonymizer := self._pseudonymizer:
            self._decision.add(Decision(notes=pseudonymizer.notes))
        self._markers_returned = markers_returned(self._markers, response.inspection.pieces)
        if self._markers_returned:
            self._decision.add(Decision(notes=[MARKER_NOTE]))

    # Users and conversations.

    def _identify(self, ids: BodyIds) -> None:
        found = self._identifier.identify(self.head.id_headers, ids, self._request, self.id)
        self._identity = self._context.history.identity = found

    def _locked_out(self) -> Sequence[Output]:
        """The refusal of a request that an enforced lockout stops, or else nothing."""
        self._lockout = lockout = self._lockouts.find(self._identity.subjects)
        if lockout is None:
            return ()
        verb = "is" if lockout.enforced else "would be"
        self._decision.add(Decision(notes=[f"its {lockout.per} {verb} locked out"]))
        if not lockout.enforced:
            return ()
        until = datetime.fromtimestamp(lockout.until, UTC).isoformat(timespec="seconds")
        ids = f"lockout {lockout.id}, event {self.id}"
        reason = f"this {lockout.per} is locked out until {until} ({ids})"
        return self._refusal(403, "locked_out", reason, {"x-scoregate-action": "block"})

    def _history_lost(self) -> Sequence[Output]:
        """The provider's own error for a history that is gone, on which clients resend theirs."""
        if not (self.head.held and self.head.held.is_lost):
            return ()
        reason = "the previous response holds a tool call that was blocked"
        self._decision.add(Decision(unscanned=reason))
        advice = "Send the whole conversation again, without previous_response_id"
        return self._refusal(400, "previous_response_not_found", f"{reason}. {advice}")

    def _strike(self) -> None:
        if self._policy.lockouts and self._identity.subjects:
            self._lockouts.strike(self._identity.subjects, self.id, self._overall().verdicts())

    # A request that is not inspected.

    def _unknown_route(self) -> Sequence[Output]:
        path = cache_of(self._policy).masker.label(self.head.path)
        if self.head.upgrades:
            return self._unknown_upgrade(path)
        reason = f"{self.head.method} {path} is not a route that Scoregate reads"
        self._decision.add(on_unreadable(reason, self._rules))
        if not self._decision.blocked:
            return self._forward_unread(None)
        advice = f'List "{self.head.method} {path}" in pass_paths to allow it unread'
        return self._refusal(403, "route_not_inspected", f"{reason}. {advice}")

    def _unknown_upgrade(self, path: str) -> Sequence[Output]:
        """No rule has seen any text, so none fires. On a 426, clients fall back to HTTP."""
        reason = f"WS {path} is not a route that Scoregate reads"
        self._decision.add(Decision(unscanned=reason))
        if not on_unreadable(reason, self._rules).blocked:
            return self._forward_unread(None)
        advice = f'Use HTTP, or list "WS {path}" in pass_paths to allow it unread'
        return self._refusal(426, "upgrade_not_inspected", f"{reason}. {advice}")

    def _unreadable(self, why: Unreadable, raw: bytes | None) -> Sequence[Output]:
        reason, too_large = f"the request cannot be read: {why}", isinstance(why, PastLimit)
        if side := self._request_side:  # The scan stopped part-way.
            self._decision.add(side.decision)
            self._request_side = self._pseudonymizer = None
        # Past a limit, any guard refuses. Otherwise only rules that need the request are blind.
        blind = [
            r for r in self._rules if too_large or r.on_request or r.scorer.scorer.reads_prompt
        ]
        if any(rule.guards and rule.fails_closed for rule in blind):
            self._decision.add(on_unreadable(reason, blind))
            return self._refusal(413 if too_large else 400, "request_unreadable", reason)
        self._note_unread(reason)
        if side and (side.edited_choices or any(p.to_pseudonymize for p in side.pieces)):
            note = "what was found cannot be redacted in a part-read request"
            guards = [rule for rule in side.decision.fired if rule.guards]
            self._decision.add(on_uneditable(guards or side.rules, note))
        if self._decision.blocked:
            return self._blocked_request(self._decision)
        return self._forward_unread(raw)

    def _overloaded(self, raw: bytes | None) -> Sequence[Output]:
        reason = str(PastLimit("the gateway's memory", self._limits, "memory_bytes"))
        if any(rule.guards for rule in self._rules):
            self._decision.add(Decision(unscanned=reason))
            return self._refusal(503, "overloaded", reason, {"retry-after": "1"})
        self._note_unread(f"the request was not read: {reason}")
        return self._forward_unread(raw)

    def _note_unread(self, reason: str) -> None:
        self._unread = reason
        rules = [rule for rule in self._rules if rule.on_request]
        self._decision.add(on_unreadable(reason, rules) if rules else Decision(notes=[reason]))

    def _forward_unread(self, raw: bytes | None) -> Sequence[Output]:
        body = self._body.take() if raw is None else raw
        return self._locked_out() or [ev.Forward(body, complete="request ended" in self._times)]

    def _blocked_request(self, decision: Decision, why: str = "") -> Sequence[Output]:
        return self._answer(403, decision.error_code, self._policy.notice_for(self.id) + why, {})

    def _refusal(
        self, status: int, code: str, reason: object, headers: Mapping[str, str] = {}
    ) -> Sequence[Output]:
        return self._answer(status, code, f"Scoregate: {reason}.", headers)

    def _answer(
        self, status: int, code: str, message: str, headers: Mapping[str, str]
    ) -> Sequence[Output]:
        self._body.clear()
        body = (self.head.api or Format).error_body(status, code, message)
        return error_response(
            status, body, {"x-scoregate-action": self._overall().action, **headers}
        )

    # The record.

    def _crash(self, error: Exception) -> None:
        """A stage has raised. Nothing more leaves, since nothing more is scanned."""
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        reason = f"the inspection failed with {type(error).__name__} in {frame.f_code.co_qualname}"
        rules: list[Rule] = [] if self.state is State.CLOSED else self._rules
        self._decision.add(on_unreadable(reason, [rule for rule in rules if rule.on_reply]))
        try:
            ending = self._refusal(403, "content_unscanned", reason)
        except Exception:  # The format's own error body is at fault.
            ending = [ev.Close(cut=True)]
        self._emit([ev.Close(cut=True)] if self._head_sent else ending)
        try:
            record = self._record(self._overall(), KeptText(self._policy.record), [])
        except Exception:  # So is making the event, so this one holds only what is certain.
            began = self._time.isoformat(timespec="microseconds")
            bare = Event(id=self.id, time=began, scanned=False, unscanned_reason=reason)
            record = ev.Record(replace(bare, app=self.head.app, upstream=self.head.upstream), ())
        self._emit([record])

    def _record(self, decision: Decision, kept: KeptText, jobs: list[Job]) -> ev.Record:
        policy, response = self._policy, self._response
        action, applied, model = decision.action, decision.applied, self._request.model
        if lockout := self._lockout:
            action, applied = "block", "block" if lockout.enforced else applied
        pseudonymizer = self._pseudonymizer if "forwarded" in self._times else None
        event = Event(
            id=self.id,
            time=self._time.isoformat(timespec="microseconds"),
            app=self.head.app,
            upstream=self.head.upstream,
            model=model and cache_of(policy).label(model),
            format=self.head.api.name if self.head.api else None,
            stream=response.streams if response else self._request.stream,
            status=self._response_head.status if self._response_head else None,
            action=action,
            enforced=applied == action if action != "pass" else policy.enforced,
            applied=applied,
            scanned=decision.unscanned is None,
            unscanned_reason=decision.unscanned,
            error=response.error if response else self._error,
            notes=tuple(decision.notes),
            rules=tuple(rule.name for rule in policy.rules if rule in decision.fired),
            scores=tuple(stored_scores(self._sides(), decision, kept.record)),
            pending=tuple(job.scorer for job in jobs),
            policy=policy.hash,
            excerpt=kept.excerpt,
            snippets=tuple(kept.snippets),
            record=kept.record,
            pieces=tuple(kept.pieces),
            pieces_left_out=kept.pieces_left_out,
            turns=kept.turns,
            turns_intact=kept.turns_intact,
            provider_refused=bool(response and response.api.refused),
            user=self._identity.user,
            conversation=self._identity.conversation,
            conversation_inferred=self._identity.inferred,
            trace_id=self._identity.trace_id,
            parent_span_id=self._identity.parent_span_id,
            lockout=lockout.id if lockout else None,
            pseudonymized=len(pseudonymizer.pseudonyms.by_code) if pseudonymizer else 0,
            restored=len(pseudonymizer.restored) if pseudonymizer else 0,
            markers_returned=self._markers_returned,
            leak=decision.leak,
            checks=tuple(
                decision.check(r, sampled=r in self._rules)
                for r in self._matched
                if r.takes_model(model)
            ),
            escaped_chars=kept.escaped_chars,
            timings={name: round(seconds * 1000, 3) for name, seconds in self._timings().items()},
        )
        return ev.Record(event, tuple(jobs))

    def _timings(self) -> dict[str, float]:
        times, timings = self._times, {"inspection_ms": self._busy_seconds}
        for name, moment in (("upstream_ms", "answered"), ("total_ms", "delivered")):
            if moment in times:
                timings[name] = times[moment] - times["began"]
        # How long the whole request waited here, plus how long the end of the response did.
        closed = times.get("closed", 0)
        request = times.get("forwarded", closed) - times.get("request ended", math.inf)
        response = closed - times.get("response ended", math.inf)
        return timings | {"added_ms": max(0, request) + max(0, response)}
