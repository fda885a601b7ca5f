"""Carrying the upstream's reply to the client.

A reply that a rule guards is inflated and filtered on its way. Any other is relayed raw, and a
copy goes through the same filter to be scored.
"""

import time
from collections.abc import Callable

from gateway.core.limits import PastLimit, Unreadable
from gateway.engine.events import ResponseHead, Stop, Work
from gateway.engine.frames import FrameFilter
from gateway.engine.link import Link
from gateway.engine.verdicts import Verdicts
from gateway.policy.policy import Policy
from gateway.wire.compression import Inflater
from gateway.wire.document import dump
from gateway.wire.formats.base import Format
from gateway.wire.framing.base import Framing
from gateway.wire.framing.whole import ErrorBody
from gateway.wire.request import Request

KEEP_ALIVE_SECONDS = 15.0
# An unguarded JSON reply waits for its x-scoregate-action header only while that costs nothing.
_HEADER_WAIT_SECONDS = 1.0
_HEADER_WAIT_BYTES = 1024 * 1024
_EXPRESS_EVENTS = 64
"""After this many, an event takes the long way, where the memory that it holds is counted."""
_GRACE_SECONDS = 0.05
"""How long a finished reply waits for a user's scorer that only logs, for that header's sake."""

_DECODED: dict[str, str | None] = {"content-encoding": None, "content-length": None}


class Delivery:
    def __init__(
        self,
        link: Link,
        head: ResponseHead,
        api: type[Format],
        request: Request,
        verdicts: Verdicts,
        policy: Policy,
        notice: str,
        claim: Callable[[int], bool],
    ) -> None:
        self._link, self._head, self._verdicts = link, head, verdicts
        self._examiner = examiner = verdicts.examiner
        self._policy, self._limits, self._decision = policy, policy.limits, examiner.decision
        self._notice, self._claim = notice, claim
        self._is_error = not 200 <= head.status < 300
        framing: Framing
        if self._is_error:
            framing = ErrorBody(self._limits)
        else:
            framing = api.framing(request, head.content_type.lower(), self._limits)
        self.streams = framing.streams
        self.api = api(request, self.streams)
        self._filter = FrameFilter(self.api, framing, examiner, self._limits, self._is_error)
        self._guarded = any(rule.guards for rule in examiner.rules)
        self._relaying = False
        self._scanning = True
        self._plain = head.encoding in ("", "identity")
        self._idle = False
        self._express_left = 0
        self._grace_until: float | None = None
        self._raw: list[bytes] = []
        """The body as it came, kept until the client's headers say which form it will get."""
        self._holding_since: float | None = None if self.streams else time.monotonic()
        self._inflater: Inflater | None = None
        try:
            if head.leads_away:
                raise Unreadable("it redirects the client to a place that is not inspected")
            self._inflater = Inflater(head.encoding, self._limits)
        except Unreadable as reason:
            self._give_up(reason)
        if self.streams and not self._link.started and not self._decision.blocked:
            if self._guarded:
                link.start(head.status, _DECODED)
            else:
                self._relay()

    def feed(self, data: bytes) -> None:
        if self._relaying:
            self._link.send(data)
        elif not self._link.started:
            self._raw.append(data)
        if self._scanning or not self._relaying:
            self._link.reply.add(data)
        if not self._guarded and self._link.reply.total > _HEADER_WAIT_BYTES:
            self._relay()

    def express(self, data: bytes) -> bool:
        """Deal with a stream's usual event at once, in place of `feed` and a turn of `run`."""
        link = self._link
        self._express_left -= 1
        ready = self._idle and self._express_left > 0 and self._scanning and link.started
        if not (ready and not link.reply.chunks and self._filter.express(data)):
            return False
        link.reply.total += len(data)
        if self._relaying:
            link.send(data)
        self._flush()
        if self._decision.blocked:
            link.reply.add(b"")  # So that `run` wakes to it.
        return True

    def input_stopped(self) -> None:
        """A relayed reply ends with its input, however much of the copy is still to be scored."""
        if self._relaying:
            self._link.close(cut=not self._link.reply.ended)

    def deadline(self) -> float | None:
        """When `tick` is next due."""
        if self._grace_until is not None:
            return self._grace_until
        if self._holding_since is None or self._relaying or self._link.closed:
            return None
        if not self._guarded:
            return self._holding_since + _HEADER_WAIT_SECONDS
        if not self._filter.framing.keep_alive:
            return None
        return max(self._holding_since, self._link.last_sent) + KEEP_ALIVE_SECONDS

    def tick(self, now: float) -> None:
        deadline = self.deadline()
        if deadline is None or now < deadline:
            return
        if self._grace_until is not None:
            self._grace_until = None
            return
        if not self._guarded:
            self._relay()
            return
        if not self._link.started:
            self._link.start(self._head.status, _DECODED)
            self._raw.clear()
        self._link.send(self._filter.framing.keep_alive)

    def run(self) -> Work[None]:
        while not self._decision.blocked:
            if not self._link.reply.chunks:
                self._examiner.rested()
            self._idle, self._express_left = self._plain, _EXPRESS_EVENTS
            chunk = yield from self._link.wait_for_reply()
            self._idle = False
            if chunk is None:
                break
            yield from self._take(chunk)
        whole = not self._decision.blocked and self._arrived_whole()
        if whole and self._scanning:
            try:
                yield from self._filter.finish()
            except Unreadable as reason:
                self._give_up(reason)
        if self.api.errored and not self._link.problem:
            self._decision.notes["the upstream reported an error in its stream"] = None
        if self._decision.blocked or whole:
            yield from self._deliver()
        else:
            self._break_off()
        yield from self._verdicts.begin(self.api.refused)
        if self._relaying or not self._guarded:
            for track in self._examiner.tracks:
                track.released = track.received

    def _take(self, chunk: bytes) -> Work[None]:
        if self._inflater is None or (self._relaying and not self._scanning):
            return
        try:
            for data in self._inflater.inflate(chunk):
                if not self._scanning:
                    self._filter.out.append(data)
                else:
                    yield from self._scan(data)
                self._flush()
                if self._decision.blocked or (self._relaying and not self._scanning):
                    return
                if self._examiner.spend(len(data) // 16):
                    yield Stop.PAUSE
        except Unreadable as reason:
            self._inflater = None
            self._give_up(reason)

    def _scan(self, data: bytes) -> Work[None]:
        try:
            yield from self._filter.feed(data)
            if not self._decision.blocked:
                self._check_room()
        except Unreadable as reason:
            self._give_up(reason)

    def _check_room(self) -> None:
        inbox, limits = self._link.reply, self._limits
        if not self.streams and inbox.total > limits.body_bytes:
            raise PastLimit("its body", limits, "body_bytes")
        if inbox.size > limits.held_bytes:
            raise PastLimit("what is waiting to be read", limits, "held_bytes")
        size = inbox.size + self._filter.framing.pending + self._filter.held.size
        size += 4 * self._examiner.characters + (inbox.total if self._raw else 0)
        if not self._claim(size + self._examiner.files.size):
            raise PastLimit("the gateway's memory", limits, "memory_bytes")

    def _give_up(self, reason: Unreadable) -> None:
        """The rest cannot be scanned. Unless that blocks, get out of its way."""
        self._decision.unreadable(f"the reply cannot be read: {reason}", self._examiner.rules)
        self._scanning = False
        rest = self._filter.framing.rest()
        if self._examiner.redacted_choices and not self.streams:
            self._decision.block_redactions(
                "what was found cannot be redacted in a part-read reply"
            )
        if self._decision.blocked or self._relaying:
            return
        if not self._link.started:
            self._relay()
            return
        self._filter.release_all()
        if self._decision.blocked:
            return
        self._filter.out.append(rest)
        self._flush()
        if self._inflater is None:  # The client was promised plain bytes, and there are no more.
            self._link.problem = self._link.problem or "the reply could not be inflated"

    def _relay(self) -> None:
        if self._relaying:
            return
        self._relaying = True
        self._link.start(self._head.status, {})
        self._link.send(b"".join(self._raw))
        self._raw.clear()
        if self._link.reply.ended or self._link.problem:
            self.input_stopped()

    def _flush(self) -> None:
        out = self._filter.out
        if self._relaying:
            out.clear()
        elif self._link.started:
            self._link.send(b"".join(out))
            out.clear()
            if self.streams and not self._filter.held:
                self._holding_since = None
            elif self._holding_since is None:
                self._holding_since = time.monotonic()

    def _arrived_whole(self) -> bool:
        link = self._link
        said_so = self._filter.ended or self.api.finished or self.api.errored
        if not link.reply.ended:
            if self._filter.ended and link.closed:  # Clients hang up as soon as they see the end.
                link.problem = None
                return True
            return False
        if self._inflater is None:
            return self._relaying
        if link.reply.total and self._scanning and not self._inflater.complete and not said_so:
            link.problem = "the upstream's compressed reply was cut short"
            return False
        if self.streams and self._scanning and not said_so:
            link.problem = "the upstream's stream ended before the reply was finished"
            # Where HTTP marks the end, the client gets the same clean end, less any doubtful tail.
            return self._head.delimited
        return True

    def _deliver(self) -> Work[None]:
        link, decision = self._link, self._decision
        if not link.started or (self._filter.held.hold_all and not decision.blocked):
            yield from self._await_verdicts()
        self._filter.release_all()
        if self._relaying:
            link.close()
        elif decision.blocked:
            self._block()
        elif link.started:
            self._flush()
            link.close()
        elif self._examiner.redacted_choices:
            self._send_whole(self._head.status, b"".join(self._filter.out), _DECODED)
        else:
            self._send_whole(self._head.status, b"".join(self._raw), {})

    def _block(self) -> None:
        link, framing = self._link, self._filter.framing
        code = "content_unscanned" if self._decision.failed_closed else "content_blocked"
        as_error = self._policy.blocks_with_error
        if self._is_error or (as_error and not link.started):
            status = self._head.status if self._head.status >= 400 else 403
            body = dump(self.api.error_body(status, code, self._notice))
            self._send_whole(status, body, _DECODED | {"content-type": "application/json"})
            return
        if as_error and self.streams:
            messages = self.api.failed(code, self._notice)
        else:
            messages = self.api.filtered(self._notice)
        ending = (
            b"" if self._filter.end_sent else framing.ending(messages, self._filter.frames_sent)
        )
        if link.started:
            self._flush()
            link.send(ending)
            link.close()
        else:
            relabel = {} if self.streams else {"content-type": "application/json"}
            self._send_whole(200, ending, _DECODED | relabel)

    def _send_whole(self, status: int, body: bytes, headers: dict[str, str | None]) -> None:
        decision = self._decision
        verdict = {
            "content-length": str(len(body)),
            "transfer-encoding": None,
            "x-scoregate-action": decision.action,
            "x-scoregate-applied": decision.applied,
        }
        self._link.start(status, headers | verdict)
        self._link.send(body)
        self._link.close()

    def _break_off(self) -> None:
        link = self._link
        if not self.streams:
            self._decision.unscanned = self._decision.unscanned or "the reply did not arrive whole"
        if not self._guarded:
            self._relay()
        if link.started:
            link.close(cut=True)
        else:
            link.answer(502, self.api.error_body(502, "upstream_failed", f"{link.problem}."))

    def _await_verdicts(self) -> Work[None]:
        verdicts, link = self._verdicts, self._link
        yield from verdicts.begin(self.api.refused)
        yield from verdicts.needed()
        if not (link.started or link.closed or verdicts.complete):
            self._grace_until = time.monotonic() + _GRACE_SECONDS
            yield from verdicts.until(lambda: link.closed or self._grace_until is None)
            self._grace_until = None
