"""One exchange, from the first byte of the request to its event.

The driver feeds it input, calls `advance`, and carries out what it then finds in `steps`. It does
no I/O and never blocks. It ends with exactly one `Record`, whatever happens on either side.
"""

import random
import time
import uuid
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from gateway.core.event import Event, Job
from gateway.core.limits import PastLimit, Unreadable
from gateway.core.score import Score
from gateway.inspection import keeping
from gateway.inspection.budget import Budget, Claim
from gateway.inspection.delivery import Delivery
from gateway.inspection.examiner import Examiner
from gateway.inspection.ledger import Ledger
from gateway.inspection.link import Link, UpstreamHead
from gateway.inspection.masking import Masker
from gateway.inspection.scoring import escaped_chars
from gateway.inspection.steps import Forward, Record, Stop, Work
from gateway.policy.policy import Policy
from gateway.wire.compression import Inflater
from gateway.wire.document import parse
from gateway.wire.formats.base import Format
from gateway.wire.formats.openai_chat import OpenAIChat
from gateway.wire.request import Request

STORED_SPANS = 1000
_LABEL_CHARS = 200


@dataclass(frozen=True, slots=True)
class Call:
    """What is known of a request from its head."""

    upstream: str
    api: type[Format] | None
    """None on a route that may carry model text in a format that is not read."""
    method: str = "POST"
    path: str = ""
    encoding: str = ""
    length: int | None = None


class Exchange:
    def __init__(self, policy: Policy, call: Call, budget: Budget) -> None:
        self.id = uuid.uuid4().hex
        self.unread = call.api is None
        self._policy, self._call = policy, call
        self._link = Link(self.id)
        self.steps = self._link.steps
        self._ledger = Ledger()
        self._rules = [rule for rule in policy.rules if rule.sample > random.random()]
        self._claim = Claim(budget, policy.limits.memory_bytes)
        self._request = Request()
        self._request_size = 0
        self._unread_request: str | None = None
        self._forwarded = False
        self._examiner: Examiner | None = None
        self._delivery: Delivery | None = None
        self._time = datetime.now(UTC)
        self._began = time.monotonic()
        self._timings = {"inspection_ms": 0.0}
        self._work: Work[None] | None = self._run()

    def request_data(self, data: bytes) -> None:
        if not self._link.closed:
            self._link.request.add(data)

    def request_end(self) -> None:
        self._link.request.ended = True

    def reply_head(self, head: UpstreamHead) -> None:
        link = self._link
        link.upstream = head
        self._timings["upstream_ms"] = self._elapsed()
        if self._call.api is None:
            link.start(head.status, {})
            return
        # An error means that no model saw the prompt, so not having read it costs no verdict.
        unread = self._unread_request if head.status < 300 else None
        conversation = self._request.conversation()
        self._examiner = Examiner(
            self._rules, conversation, self._policy.limits, self._ledger, unread
        )
        self._delivery = Delivery(
            link,
            head,
            self._call.api,
            self._request,
            self._examiner,
            self._policy,
            self._policy.notice_for(self.id),
            lambda size: self._claim.resize(self._request_size + size),
        )

    def reply_data(self, data: bytes) -> None:
        if self._link.closed:
            return
        if self._delivery:
            self._delivery.feed(data)
        else:
            self._link.send(data)

    def reply_end(self) -> None:
        self._link.reply.ended = True
        if self._delivery:
            self._delivery.input_stopped()

    def upstream_failed(self, cause: str) -> None:
        if not self._link.closed and not self._link.reply.ended:
            self._link.problem = cause
            if self._delivery:
                self._delivery.input_stopped()

    def client_left(self) -> None:
        if not self._link.closed:
            self._link.closed = True
            self._link.problem = self._link.problem or "the client hung up"

    def deadline(self) -> float | None:
        """When to call `tick`, on the monotonic clock."""
        return self._delivery.deadline() if self._delivery else None

    def tick(self, now: float) -> None:
        if self._delivery:
            self._delivery.tick(now)

    def advance(self) -> Stop:
        """Do a bounded amount of work."""
        if self._work is None:
            return Stop.DONE
        began = time.perf_counter()
        stop = next(self._work, Stop.DONE)
        self._timings["inspection_ms"] += (time.perf_counter() - began) * 1000
        if stop is Stop.DONE:
            self._work = self._delivery = self._examiner = None
        return stop

    def _run(self) -> Work[None]:
        excerpt, jobs = "", list[Job]()
        try:
            yield from self._take_request()
            if self._forwarded:
                yield from self._take_reply()
            self._timings["total_ms"] = self._elapsed()
            if self._examiner and self._delivery:
                masker = Masker(self._policy.maskers, self._examiner.conversation)
                excerpt = yield from keeping.excerpt(self._examiner, masker)
                refused = self._delivery.api.refused
                jobs = yield from keeping.jobs(self._examiner, refused, masker, self.id)
        except Exception as error:
            self._crashed(error)
        finally:
            self._claim.resize(0)
        self.steps.append(Record(self._event(excerpt, jobs), tuple(jobs)))

    def _take_request(self) -> Work[None]:
        link, call, limits = self._link, self._call, self._policy.limits
        if call.api is None:
            route = f"{call.method} {self._label(call.path)}"
            reason = f"{route} is not a route that Scoregate reads"
            self._unscanned(
                reason, 403, "route_not_inspected", "List it in pass_paths to allow it."
            )
            return
        while True:
            size = max(link.request.total, call.length or 0)
            if size > limits.body_bytes:
                self._unreadable_request(PastLimit("its body", limits, "body_bytes"), 413)
                return
            if not self._claim.resize(link.request.total):
                self._overloaded()
                return
            if link.problem:
                self._ledger.unscanned = "the request did not arrive whole"
                return
            if link.request.ended:
                break
            yield Stop.INPUT
        body = link.request.take_all()
        self._request_size = len(body)
        try:
            self._request = yield from self._read_request(call.api, body)
        except Unreadable as reason:
            self._unreadable_request(reason, 413 if isinstance(reason, PastLimit) else 400, body)
        else:
            self._forward(body)

    def _read_request(self, api: type[Format], body: bytes) -> Work[Request]:
        parts = []
        for part in Inflater(self._call.encoding, self._policy.limits).inflate(body):
            parts.append(part)
            if len(parts) % 16 == 0:
                yield Stop.PAUSE
        document = parse(b"".join(parts), self._policy.limits)
        if type(document) is not dict:
            raise Unreadable("its JSON is not an object")
        return api.read_request(document, self._call.path)

    def _unreadable_request(self, why: Unreadable, status: int, body: bytes | None = None) -> None:
        self._unread_request = reason = f"the request cannot be read: {why}"
        # Past a limit, any guard refuses. Otherwise only a scorer that needs the prompt is blind.
        blind = [
            rule
            for rule in self._rules
            if isinstance(why, PastLimit) or rule.scorer.scorer.reads_prompt
        ]
        if any(rule.guards and rule.fails_closed for rule in blind):
            self._ledger.unreadable(reason, blind)
            self._refuse(status, "request_unreadable", f"{reason}.")
        else:
            self._ledger.notes[reason] = None
            self._forward(body)

    def _overloaded(self) -> None:
        reason = str(PastLimit("the gateway's memory", self._policy.limits, "memory_bytes"))
        if any(rule.guards for rule in self._rules):
            self._ledger.unscanned = reason
            self._refuse(503, "overloaded", f"{reason}.", {"retry-after": "1"})
        else:
            self._unread_request = f"the request was not read: {reason}"
            self._ledger.notes[self._unread_request] = None
            self._forward(None)

    def _unscanned(self, reason: str, status: int, code: str, advice: str) -> None:
        self._ledger.unreadable(reason, self._rules)
        if self._ledger.blocked:
            self._refuse(status, code, f"{reason}. {advice}")
        else:
            self._forward(None)

    def _forward(self, body: bytes | None) -> None:
        """Call the upstream with this body, or with the request's own, unread."""
        inbox = self._link.request
        self._forwarded = not self._link.closed
        if self._forwarded:
            self.steps.append(Forward(inbox.take_all() if body is None else body, inbox.ended))

    def _refuse(
        self, status: int, code: str, message: str, headers: dict[str, str] | None = None
    ) -> None:
        self._link.request.take_all()
        body = (self._call.api or OpenAIChat).error_body(status, code, f"Scoregate: {message}")
        self._link.answer(
            status, body, {"x-scoregate-action": self._ledger.action, **(headers or {})}
        )

    def _take_reply(self) -> Work[None]:
        link = self._link
        while link.upstream is None and not link.problem:
            yield Stop.INPUT
        if link.upstream is None:
            self._ledger.unscanned = self._ledger.unscanned or "there was no reply"
            self._refuse(502, "upstream_failed", f"{link.problem} ({self._call.upstream}).")
        elif self._delivery:
            yield from self._delivery.run()
        else:
            yield from link.wait_for_reply()
            link.close(cut=not link.reply.ended)

    def _crashed(self, error: Exception) -> None:
        """A fault in the gateway itself. Nothing more leaves, since nothing more is scanned."""
        trace = error.__traceback__
        while trace and trace.tb_next:
            trace = trace.tb_next
        place = f" in {trace.tb_frame.f_code.co_qualname}" if trace else ""
        reason = f"the inspection failed with {type(error).__name__}{place}"
        self._examiner = None
        if self._link.closed:
            self._ledger.unscanned = self._ledger.unscanned or reason
            return
        self._ledger.unreadable(reason, self._rules)
        if self._link.started:
            self._link.close(cut=True)
        else:
            self._refuse(403, "content_unscanned", f"{reason}.")

    def _label(self, text: str) -> str:
        """Text from the request, made fit to store."""
        return Masker(self._policy.maskers).mask(text[: 10 * _LABEL_CHARS])[:_LABEL_CHARS]

    def _elapsed(self) -> float:
        return (time.monotonic() - self._began) * 1000

    def _event(self, excerpt: str, jobs: list[Job]) -> Event:
        ledger, call, head = self._ledger, self._call, self._link.upstream
        action = ledger.action
        return Event(
            id=self.id,
            time=self._time.isoformat(timespec="microseconds"),
            upstream=call.upstream,
            model=self._request.model and self._label(self._request.model),
            format=call.api.name if call.api else None,
            stream=self._delivery.streams if self._delivery else self._request.stream,
            status=head.status if head else None,
            action=action,
            enforced=ledger.applied == action if ledger.fired else self._policy.enforced,
            applied=ledger.applied,
            scanned=ledger.unscanned is None,
            unscanned_reason=ledger.unscanned,
            error=self._link.problem,
            notes=tuple(ledger.notes),
            rules=tuple(rule.name for rule in self._policy.rules if rule in ledger.fired),
            scores=tuple(map(_bounded, ledger.scores)),
            pending=tuple(job.scorer for job in jobs),
            policy=self._policy.hash,
            excerpt=excerpt,
            escaped_chars=escaped_chars(self._examiner) if self._examiner else 0,
            timings={name: round(value, 3) for name, value in self._timings.items()},
        )


def _bounded(score: Score) -> Score:
    if len(score.spans) <= STORED_SPANS:
        return score
    metadata = score.metadata | {"span_count": len(score.spans)}
    return replace(score, spans=score.spans[:STORED_SPANS], metadata=metadata)
