"""An exchange up to the call to its upstream: the request is checked, then sent or refused."""

import random
import time
from dataclasses import replace

from gateway.core.limits import PastLimit, Unreadable
from gateway.engine import request as requests
from gateway.engine.budget import OverBudget, Reservation
from gateway.engine.decision import Decision
from gateway.engine.events import Forward, RequestHead, Stop, Work
from gateway.engine.link import Link
from gateway.engine.masking import Masker
from gateway.engine.verdicts import Verdicts
from gateway.policy.policy import Policy, Rule
from gateway.scorers.base import SlowScorer
from gateway.wire.formats.base import Format
from gateway.wire.formats.openai_chat import OpenAIChat
from gateway.wire.request import Request


class Intake:
    def __init__(
        self,
        policy: Policy,
        call: RequestHead,
        link: Link,
        decision: Decision,
        claim: Reservation,
        hash_key: bytes,
    ) -> None:
        self._policy, self._call, self._link = policy, call, link
        self._decision, self._claim = decision, claim
        self._hash_key = hash_key
        self._matched = [r for r in policy.rules_for(call.app) if call.reads_reply or r.on_request]
        self._rules = [rule for rule in self._matched if rule.sample > random.random()]
        self.request = Request()
        self.size = 0
        self.forwarded = False
        self.deadline: float | None = None
        """For the body to arrive by."""
        self.overdue = False
        self.unread: str | None = None
        """Why the request could not be read."""
        self.verdicts: Verdicts | None = None

    @property
    def reply_rules(self) -> list[Rule]:
        return [rule for rule in self._rules if rule.on_reply]

    def matched(self) -> list[tuple[Rule, bool]]:
        """The rules for this app and model, each with whether it was run."""
        run, model = set(self._rules), self.request.model
        return [(rule, rule in run) for rule in self._matched if rule.takes_model(model)]

    def run(self) -> Work[None]:
        link, call, limits = self._link, self._call, self._policy.limits
        if call.api is None:
            self._unknown_route()
            return
        while True:
            if max(link.request.total, call.length or 0) > limits.body_bytes:
                self._unreadable(PastLimit("its body", limits, "body_bytes"), None)
                return
            if not self._claim.resize(link.request.footprint):
                self._overloaded(None)
                return
            if link.problem:
                self._decision.unscanned = "the request did not arrive whole"
                return
            if link.request.ended:
                break
            self.deadline = self.deadline or time.monotonic() + limits.request_seconds
            if self.overdue:
                self._decision.unscanned = reason = str(
                    PastLimit("the request's time", limits, "request_seconds")
                )
                self.refuse(
                    408, "request_timeout", f"Scoregate: {reason}.", {"connection": "close"}
                )
                return
            yield Stop.INPUT
        raw = link.request.take_all()
        self.size = len(raw)
        if call.from_scorer and call.from_scorer(raw):
            self._rules = [r for r in self._rules if not isinstance(r.scorer.scorer, SlowScorer)]
            self._decision.notes["a judge's own call is not judged"] = None
        try:
            body = yield from requests.read(
                call.api, call.path, raw, call.encoding, limits, self._claim
            )
            self.request, self.size = body.request, max(len(raw), len(body.plain))
            self.size += body.text_size() if self.size > requests.SMALL_BYTES else 0
            self._claim.resize(self.size)
            self._rules = [rule for rule in self._rules if rule.takes_model(body.request.model)]
            yield from self._check(call.api, body, raw)
        except Unreadable as reason:
            self._unreadable(reason, raw)
        except OverBudget:
            self._overloaded(raw)

    def _check(self, api: type[Format], body: requests.Body, raw: bytes) -> Work[None]:
        decision, policy = self._decision, self._policy
        rules = [rule for rule in self._rules if rule.on_request]
        changes = []
        # A rule on the whole text needs its verdict first. Others can wait for the upstream's turn.
        score_first = any(rule.holds_whole_text for rule in rules)
        if rules:
            check = requests.RequestCheck(
                rules, body, policy, decision, self._call.signed, self._hash_key
            )
            yield from check.scan(api.request_opaque)
            link, changes = self._link, check.changes
            self.verdicts = Verdicts(
                check.examiner,
                policy.maskers,
                link.steps,
                link.event_id,
                "request",
                self._claim.set_aside,
            )
            if hidden := body.request.hidden_text:
                decision.unreadable(f"the request cannot be read: {hidden}", rules)
            if score_first:
                yield from self._conclude(self.verdicts)
                yield from self.verdicts.needed()
        if not self._call.signed and any(rule.guards for rule in self._rules):
            changes += requests.repairs(body.request, policy)
        if decision.blocked:
            code = "content_unscanned" if decision.failed_closed else "content_blocked"
            self.refuse(403, code, policy.notice_for(self._link.event_id))
        elif changes:
            self._forward(requests.rewrite(body, changes), edited=True)
        else:
            self._forward(raw)
        if self.verdicts and not score_first:
            yield Stop.PAUSE
            yield from self._conclude(self.verdicts)
        if self.verdicts and self.forwarded:
            for track in self.verdicts.examiner.tracks:
                track.released = track.received

    def _conclude(self, verdicts: Verdicts) -> Work[None]:
        yield from verdicts.begin(set())
        self._decision.scores = [
            replace(score, direction="request") for score in self._decision.scores
        ]

    def _unreadable(self, why: Unreadable, raw: bytes | None) -> None:
        self.unread = reason = f"the request cannot be read: {why}"
        too_large = isinstance(why, PastLimit)
        # Past a limit, any guard refuses. Otherwise only rules that need the request are blind.
        blind = [
            r for r in self._rules if too_large or r.on_request or r.scorer.scorer.reads_prompt
        ]
        if any(rule.guards and rule.fails_closed for rule in blind):
            self._decision.unreadable(reason, blind)
            self.refuse(413 if too_large else 400, "request_unreadable", f"Scoregate: {reason}.")
        else:
            self._forward_unread(reason, raw)

    def _overloaded(self, raw: bytes | None) -> None:
        reason = str(PastLimit("the gateway's memory", self._policy.limits, "memory_bytes"))
        if any(rule.guards for rule in self._rules):
            self._decision.unscanned = reason
            self.refuse(503, "overloaded", f"Scoregate: {reason}.", {"retry-after": "1"})
        else:
            self.unread = f"the request was not read: {reason}"
            self._forward_unread(self.unread, raw)

    def _forward_unread(self, reason: str, raw: bytes | None) -> None:
        if rules := [rule for rule in self._rules if rule.on_request]:
            self._decision.unreadable(reason, rules)
        else:
            self._decision.notes[reason] = None
        self._forward(raw)

    def _unknown_route(self) -> None:
        path = Masker(self._policy.maskers).label(self._call.path)
        reason = f"{self._call.method} {path} is not a route that Scoregate reads"
        self._decision.unreadable(reason, self._rules)
        if self._decision.blocked:
            advice = "List it in pass_paths to allow it."
            self.refuse(403, "route_not_inspected", f"Scoregate: {reason}. {advice}")
        else:
            self._forward(None)

    def _forward(self, body: bytes | None, edited: bool = False) -> None:
        """Call the upstream with this body, or with the request's own, unread."""
        inbox = self._link.request
        self.forwarded = not self._link.closed
        if self.forwarded:
            body = inbox.take_all() if body is None else body
            self._link.forwarded_at = time.monotonic()
            self._link.steps.append(Forward(body, inbox.ended, edited))

    def refuse(
        self, status: int, code: str, message: str, headers: dict[str, str] | None = None
    ) -> None:
        self._link.request.discard()
        body = (self._call.api or OpenAIChat).error_body(status, code, message)
        self._link.answer(
            status, body, {"x-scoregate-action": self._decision.action} | (headers or {})
        )
