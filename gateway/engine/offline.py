"""Scoring a reply that is already at hand, with the engine that scores live traffic."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from gateway.core.limits import Unreadable
from gateway.core.reply import Reply
from gateway.engine.decision import Decision
from gateway.engine.events import Step, Work
from gateway.engine.scanning import Examiner
from gateway.engine.verdicts import Verdicts
from gateway.policy.policy import Policy, Rule
from gateway.wire.content import Attachment, Source, Text

EVENT_ID = "offline"


@dataclass(frozen=True, slots=True)
class ScanResult:
    decision: Decision
    text: str
    """What a client would get."""


def examining(
    policy: Policy, rules: Sequence[Rule], reply: Reply, steps: deque[Step]
) -> Work[ScanResult]:
    """Its only steps are errands, and every slow scorer is one."""
    decision = Decision()
    examiner = Examiner(rules, reply.conversation, policy.limits, decision)
    verdicts = Verdicts(examiner, policy.maskers, steps, EVENT_ID)
    written = []
    try:
        for piece in reply.pieces:
            source = Source(piece.key, piece.channel, tool=piece.tool)
            if piece.media != "text":
                examiner.files.add(Attachment(source, piece.media, piece.mime, piece.data))
            elif piece.text:
                track, _ = yield from examiner.write(Text(source, piece.text, (), whole=True))
                written.append((track, piece.text))
        yield from verdicts.begin({0} if reply.refused else set())
        yield from verdicts.finish(consult=True)
        edited = [(track.edited(text, 0), text) for track, text in written]
        text = "\n".join(old if new is None else new for new, old in edited)
    except Unreadable as reason:
        decision.unreadable(str(reason), rules)
        text = reply.text
    return ScanResult(decision, policy.notice_for(EVENT_ID) if decision.blocked else text)
