"""Scoring a reply that is already at hand, with the inspection that scores live traffic."""

from collections import deque
from collections.abc import Sequence

from gateway.core.limits import Unreadable
from gateway.core.reply import Reply
from gateway.core.work import Stop
from gateway.engine.decision import Ruling, on_unreadable
from gateway.engine.events import Input, Output, ScoreResult, Steps
from gateway.engine.inspection import ExchangeContext, Inspection
from gateway.engine.preparing import prepare_scorers
from gateway.policy.policy import Policy, Rule
from gateway.wire.content import Attachment, Source, Text

EVENT_ID = "offline"


class OfflineScan:
    """Driven as an `Exchange` is. Its only outputs are score requests, slow scorers' included."""

    def __init__(self, policy: Policy, rules: Sequence[Rule], reply: Reply) -> None:
        self._context = context = ExchangeContext(policy, EVENT_ID)
        self._inspection = Inspection(context, "response", rules, reply.conversation)
        self.decision = self._inspection.decision
        self.text = reply.text
        """Once the scan is done, what a client would get."""
        self._outputs: deque[Output] = deque()
        self._work = self._run(policy, reply)

    def receive(self, event: Input) -> None:
        assert isinstance(event, ScoreResult)
        self._inspection.deferred.receive(event)

    def next_output(self) -> Output | Stop:
        while not self._outputs:
            if isinstance(step := next(self._work, Stop.DONE), Stop):
                return step
            self._outputs += step
        return self._outputs.popleft()

    def _run(self, policy: Policy, reply: Reply) -> Steps[None]:
        inspection, written = self._inspection, []
        said = [(turn.role, turn.text, False) for turn in reply.conversation.turns]
        yield from self._context.learn(inspection.rules, said)
        yield from prepare_scorers(inspection.rules, reply.conversation)
        try:
            for part in reply.pieces:
                source = Source(part.key, part.channel, tool=part.tool)
                if part.media != "text":
                    inspection.files.add(Attachment(source, part.media, part.mime, part.data))
                elif part.text:
                    piece, _ = yield from inspection.write(Text(source, part.text, (), whole=True))
                    written.append((piece, part.text))
            yield from inspection.conclude({0} if reply.refused else set())
            yield from inspection.finish(wait_for_slow=True)
            edited = [(piece.edited(text, 0), text) for piece, text in written]
            self.text = "\n".join(old if new is None else new for new, old in edited)
        except Unreadable as reason:
            inspection.apply(Ruling(on_unreadable(str(reason), inspection.rules)))
        if self.decision.blocked:
            self.text = policy.notice_for(EVENT_ID)
