"""An exchange whose request and reply are both at hand, so that no upstream is called."""

from dataclasses import asdict, dataclass, replace
from json import dumps, loads

from gateway.core.event import Event
from gateway.core.work import Stop
from gateway.engine import events as ev
from gateway.engine.cases import CHAT_PATH, Case
from gateway.engine.exchange import Exchange
from gateway.policy.policy import Policy
from gateway.wire.document import Object, child, dump, string
from gateway.wire.formats import format_for
from gateway.wire.formats.openai_chat import OpenAIChat


@dataclass(slots=True)
class Outcome:
    """What the provider and the app would have got."""

    forwarded: bytes | None = None
    """The request's body, unless it was refused."""
    status: int = 0
    body: bytes = b""
    cut: bool = False
    """The response was broken off, so `body` is not whole."""
    event: Event | None = None


class Rehearsal:
    """Plays the client and the upstream to an `Exchange`. It is driven as one is.

    Its only outputs are score requests and the record.
    """

    def __init__(self, exchange: Exchange, request: Object, reply: Object | None) -> None:
        self.outcome = Outcome()
        self._exchange, self._reply = exchange, reply
        self.deadline = exchange.deadline
        self.receive = exchange.receive
        exchange.receive(ev.RequestData(dump(request)))
        exchange.receive(ev.RequestEnd())

    def next_output(self) -> ev.Output | Stop:
        while True:
            match output := self._exchange.next_output():
                case ev.Forward(body):
                    self.outcome.forwarded = body
                    self.receive(ev.ResponseHead(200, "application/json"))
                    self.receive(ev.ResponseData(dump(self._reply) if self._reply else b""))
                    self.receive(ev.ResponseEnd())
                case ev.Head(status):
                    self.outcome.status = status
                case ev.Send(data):
                    self.outcome.body += data
                case ev.Close(cut):
                    self.outcome.cut = cut
                case ev.Record(event):
                    self.outcome.event = event
                    return output
                case _:
                    return output


def head_of(case: Case, caller: ev.RequestHead) -> ev.RequestHead:
    """The head of a case's exchange. Raises `ValueError` if no format reads its path."""
    path = "/" + (case.path or CHAT_PATH).partition("?")[0].strip("/")
    if not (found := format_for("POST", path)):
        raise ValueError("path: Scoregate reads no request that is sent there")
    return replace(
        caller, api=found.api, reply_api=OpenAIChat, path=path, reads_reply=case.has_reply
    )


def refusal_of(outcome: Outcome, policy: Policy) -> str | None:
    """What the app would be told, if the exchange was blocked or refused."""
    assert outcome.event
    notice = policy.notice_for(outcome.event.id)
    if outcome.cut:
        return notice
    if outcome.status != 200:
        error = loads(outcome.body or b"{}")
        return string(child(error, "error"), "message") or string(error, "message") or notice
    return notice if outcome.event.applied == "block" else None


def verdict(case: Case, outcome: Outcome, policy: Policy) -> Object:
    """A case's result: what `scan --json` gives, and each part as its reader would get it."""
    event = outcome.event
    assert event
    parts: Object = {}
    if outcome.forwarded is not None:
        sent = loads(outcome.forwarded)
        if case.request is not None:
            parts["request"] = sent
        else:
            contents = (message["content"] for message in sent["messages"])
            parts |= zip(case.turns, contents, strict=True)
    if (refusal := refusal_of(outcome, policy)) is not None:
        text = refusal
    elif case.has_reply:
        message = loads(outcome.body)["choices"][0]["message"]
        texts = [] if case.response is None else [message["content"]]
        if case.tool_call:
            call = parts["tool_call"] = message["tool_calls"][0]["function"]
            texts.append(call["arguments"])
            if not isinstance(case.tool_call.arguments, str):
                call["arguments"] = loads(call["arguments"])
        text = "\n".join(texts)
    elif case.request is not None:
        text = dumps(parts["request"], ensure_ascii=False)
    else:
        newest = [name for name in case.turns if name != "system"] or case.turns
        text = "\n".join(parts[name] for name in newest)
    result = {
        "id": event.id,
        "action": event.action,
        "applied": event.applied,
        "text": text,
        "rules": list(event.rules),
        "scores": [asdict(score) for score in event.scores],
    }
    optional = {
        "unscanned_reason": event.unscanned_reason,
        "pending": list(event.pending),
        "lockout": event.lockout,
    }
    return result | {key: value for key, value in optional.items() if value} | parts
