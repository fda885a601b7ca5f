"""Drives the engine as the proxy does, with no sockets."""

import json
from functools import cache

from gateway.core.work import Stop
from gateway.engine import events
from gateway.engine.budget import Budget
from gateway.engine.events import Close, Forward, Head, Record, ScoreRequest, Send
from gateway.engine.exchange import Exchange
from gateway.policy.loading import load
from gateway.scorers.running import run_fast
from gateway.wire.formats import format_for
from tests.support import chat

SSE = "text/event-stream"
JSON = "application/json"


@cache
def _load(text):
    return load(text)


def policy(*rules, **rest):
    """A rule is a mapping, or a string such as "pii redact"."""
    rules = [
        dict(zip(("scorer", "action"), rule.split(), strict=True))
        if isinstance(rule, str)
        else rule
        for rule in rules
    ]
    return _load(json.dumps({"rules": rules} | rest))


class Run:
    def __init__(
        self,
        policy,
        request=None,
        path="/v1/chat/completions",
        budget=None,
        method="POST",
        hash_key=b"",
        state=None,
        **call,
    ):
        self.budget = budget or Budget()
        self.body = b""
        self.forwarded = self.head = self.closed = self.event = None
        self.pauses = 0
        self.hang = False
        self.consulted = []
        """Score requests that were left unanswered."""
        pseudonymizes = any(r.action == "pseudonymize" and r.guards for r in policy.rules)
        api, reads_reply = format_for(method, path, pseudonymizes) or (None, True)
        call = events.RequestHead("test", api, method, path=path, reads_reply=reads_reply, **call)
        self.exchange = Exchange(policy, call, self.budget, hash_key, state)
        request = chat.request() if request is None else request
        body = request if isinstance(request, bytes) else json.dumps(request).encode()
        self.receive(events.RequestData(body), events.RequestEnd())

    def receive(self, *inputs):
        for event in inputs:
            self.exchange.receive(event)
        return self.pump()

    def pump(self):
        answers = []
        while (step := self.exchange.next_output()) not in (Stop.INPUT, Stop.DONE):
            match step:
                case Stop.PAUSE:
                    self.pauses += 1
                case Forward(body):
                    self.forwarded = body
                case Head():
                    assert self.head is None
                    self.head = step
                case Send(data):
                    assert self.head and not self.closed
                    self.body += data
                case Close():
                    assert not self.closed
                    self.closed = step
                case Record(event, jobs):
                    assert self.event is None
                    self.event, self.jobs = event, jobs
                case ScoreRequest() if step.job or self.hang:
                    self.consulted.append(step)
                case ScoreRequest(configured, reply):
                    answers.append(events.ScoreResult(step, run_fast(configured, reply)))
        return self.receive(*answers) if answers else self

    def begin(self, content_type=SSE, status=200, **head):
        return self.receive(events.ResponseHead(status, content_type, **head))

    def feed(self, *chunks):
        for data in chunks:
            self.receive(events.ResponseData(data))
        return self

    def end(self):
        return self.receive(events.ResponseEnd())

    @property
    def fields(self):
        return chat.assemble(self.body)


def stream(policy, chunks, request=None, **head):
    return Run(policy, request).begin(SSE, **head).feed(*chunks).end()


def buffered(policy, body, request=None, **head):
    return Run(policy, request).begin(JSON, **head).feed(body).end()
