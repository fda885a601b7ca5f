"""One exchange, from the first byte of the request to its event.

The driver feeds it input, calls `advance`, and carries out what it then finds in `steps`. It does
no I/O and never blocks. It ends with exactly one `Record`, whatever happens on either side.
"""

import os
import time
from dataclasses import replace
from datetime import UTC, datetime

from gateway.core.event import Check, Event, Job, without_words
from gateway.core.score import Score
from gateway.engine.budget import Budget, Reservation
from gateway.engine.decision import Decision
from gateway.engine.delivery import Delivery
from gateway.engine.events import Record, RequestHead, ResponseHead, Stop, Work
from gateway.engine.intake import Intake
from gateway.engine.link import Link
from gateway.engine.memory import memory_of
from gateway.engine.recording import Kept
from gateway.engine.scanning import Examiner
from gateway.engine.scoring import escaped_chars
from gateway.engine.verdicts import Verdicts
from gateway.policy.policy import Policy

STORED_SPANS = 1000


class Exchange:
    def __init__(
        self, policy: Policy, call: RequestHead, budget: Budget, hash_key: bytes = b""
    ) -> None:
        self.id = os.urandom(16).hex()
        self.unread = call.api is None
        self._policy, self._call = policy, call
        self._link = Link(self.id)
        self.steps = self._link.steps
        self._decision = Decision()
        self._claim = Reservation(budget, policy.limits.memory_bytes)
        self._intake = Intake(policy, call, self._link, self._decision, self._claim, hash_key)
        self._hash_key = hash_key
        self._verdicts: Verdicts | None = None
        self._delivery: Delivery | None = None
        self._time = datetime.now(UTC)
        self._began = time.monotonic()
        self._timings = {"inspection_ms": 0.0}
        self._fault: Exception | None = None
        self._work: Work[None] | None = self._run()

    def request_data(self, data: bytes) -> None:
        if not self._link.closed:
            self._link.request.add(data)

    def request_end(self) -> None:
        self._link.request.end()

    def reply_head(self, head: ResponseHead) -> None:
        link = self._link
        link.upstream = head
        self._timings["upstream_ms"] = self._elapsed()
        if self._call.api is None or not self._call.reads_reply:
            link.start(head.status, {})
            return
        # An error means that no model saw the prompt, so not having read it costs no verdict.
        unread = self._intake.unread if head.status < 300 else None
        conversation = self._intake.request.conversation
        # Thinking that a block cuts short has to be removed when its turn is sent back. Where that
        # will not be possible, it waits for its signature instead.
        hold_signed = (
            self._call.signed or self._intake.request.structured or not self._policy.wording
        )
        examiner = Examiner(
            self._intake.reply_rules,
            conversation,
            self._policy.limits,
            self._decision,
            unread,
            hold_signed=hold_signed,
            hash_key=self._hash_key,
        )
        self._verdicts = Verdicts(
            examiner, self._policy.maskers, self.steps, self.id, "response", self._claim.set_aside
        )
        self._delivery = Delivery(
            link,
            head,
            self._call.api,
            self._intake.request,
            self._verdicts,
            self._policy,
            self._policy.notice_for(self.id),
            lambda size: self._claim.resize(self._intake.size + size),
        )

    def reply_data(self, data: bytes) -> bool:
        """Whether there is then work for `advance`. There may be steps either way."""
        link, delivery = self._link, self._delivery
        if link.closed:
            return True
        if delivery is None:
            link.send(data)
            return True
        began = time.perf_counter()
        try:
            if not delivery.express(data):
                delivery.feed(data)
                return True
        except Exception as error:
            self._fault = error
            return True
        self._timings["inspection_ms"] += (time.perf_counter() - began) * 1000
        return self._decision.blocked

    def reply_end(self) -> None:
        self._link.reply.end()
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
        if self._delivery:
            return self._delivery.deadline()
        intake, link = self._intake, self._link
        return None if link.request.ended or intake.forwarded or link.closed else intake.deadline

    def tick(self, now: float) -> None:
        if self._delivery:
            self._delivery.tick(now)
        elif (deadline := self.deadline()) is not None:
            self._intake.overdue = now >= deadline

    def advance(self) -> Stop:
        """Do a bounded amount of work."""
        if self._work is None:
            return Stop.DONE
        began = time.perf_counter()
        fault, self._fault = self._fault, None
        try:
            stop = self._work.throw(fault) if fault else next(self._work)
        except StopIteration:
            stop = Stop.DONE
        self._timings["inspection_ms"] += (time.perf_counter() - began) * 1000
        if stop is Stop.DONE:
            self._work = self._delivery = self._verdicts = None
        return stop

    def _run(self) -> Work[None]:
        kept, jobs = Kept(self._policy.record), list[Job]()
        try:
            yield from self._intake.run()
            if self._intake.forwarded:
                yield from self._take_reply()
            self._timings["total_ms"] = self._elapsed()
            if not all(verdicts.complete for verdicts in self._both()):
                self._claim.resize(0)  # It has been set aside.
            for verdicts in self._both():  # What either side flags is masked in both.
                yield from verdicts.until(lambda: False)
            for verdicts in self._both():
                yield from verdicts.finish()
                jobs += verdicts.jobs
                yield from kept.take(verdicts)
        except Exception as error:
            self._crashed(error)
        finally:
            self._claim.release()
        self.steps.append(Record(self._event(kept, jobs), tuple(jobs)))

    def _both(self) -> list[Verdicts]:
        return [verdicts for verdicts in (self._intake.verdicts, self._verdicts) if verdicts]

    def _take_reply(self) -> Work[None]:
        link = self._link
        while link.upstream is None and not link.problem:
            yield Stop.INPUT
        if link.upstream is None:
            self._decision.unscanned = self._decision.unscanned or "there was no reply"
            self._intake.refuse(
                502, "upstream_failed", f"Scoregate: {link.problem} ({self._call.upstream})."
            )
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
        self._verdicts = self._intake.verdicts = None
        if self._link.closed:
            self._decision.unscanned = self._decision.unscanned or reason
            return
        self._decision.unreadable(reason, self._intake.reply_rules)
        if self._link.started:
            self._link.close(cut=True)
        else:
            self._intake.refuse(403, "content_unscanned", f"Scoregate: {reason}.")

    def _elapsed(self) -> float:
        return (time.monotonic() - self._began) * 1000

    def _event(self, kept: Kept, jobs: list[Job]) -> Event:
        decision, call, head = self._decision, self._call, self._link.upstream
        action, model = decision.action, self._intake.request.model
        scores = map(without_words, decision.scores) if kept.record == "none" else decision.scores
        self._timings["added_ms"] = self._link.added_seconds() * 1000
        return Event(
            id=self.id,
            time=self._time.isoformat(timespec="microseconds"),
            app=call.app,
            upstream=call.upstream,
            model=model and memory_of(self._policy).label(model),
            format=call.api.name if call.api else None,
            stream=self._delivery.streams if self._delivery else self._intake.request.stream,
            status=head.status if head else None,
            action=action,
            enforced=decision.applied == action if action != "pass" else self._policy.enforced,
            applied=decision.applied,
            scanned=decision.unscanned is None,
            unscanned_reason=decision.unscanned,
            error=self._link.problem,
            notes=tuple(decision.notes),
            rules=tuple(rule.name for rule in self._policy.rules if rule in decision.fired),
            scores=tuple(map(_bounded, scores)),
            pending=tuple(job.scorer for job in jobs),
            policy=self._policy.hash,
            excerpt=kept.excerpt,
            record=kept.record,
            pieces=tuple(kept.pieces),
            pieces_left_out=kept.pieces_left_out,
            turns=kept.turns,
            turns_intact=kept.turns_intact,
            provider_refused=bool(self._delivery and self._delivery.api.refused),
            leak=decision.leak,
            checks=tuple(
                Check(rule.name, decision.values.get(rule), sampled, rule in decision.queued)
                for rule, sampled in self._intake.matched()
            ),
            escaped_chars=sum(escaped_chars(verdicts.examiner) for verdicts in self._both()),
            timings={name: round(value, 3) for name, value in self._timings.items()},
        )


def _bounded(score: Score) -> Score:
    if len(score.spans) <= STORED_SPANS:
        return score
    metadata = score.metadata | {"span_count": len(score.spans)}
    return replace(score, spans=score.spans[:STORED_SPANS], metadata=metadata)
