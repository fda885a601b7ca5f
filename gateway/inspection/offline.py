"""Scoring text that is already at hand, with the engine that scores live traffic."""

from dataclasses import dataclass

from gateway.core.conversation import Conversation
from gateway.core.limits import Unreadable
from gateway.core.reply import Reply
from gateway.inspection.examiner import Examiner
from gateway.inspection.keeping import masked_reply
from gateway.inspection.ledger import Ledger
from gateway.inspection.masking import Masker
from gateway.inspection.scoring import Task, conclude, tasks
from gateway.inspection.steps import run_to_end
from gateway.policy.policy import Policy
from gateway.scorers.base import SlowScorer
from gateway.wire.reading import Source, Text


@dataclass(frozen=True, slots=True)
class Examined:
    ledger: Ledger
    text: str
    """What a client would get."""
    slow: list[tuple[Task, Reply]]
    """Slow scorers still to run, each with the masked reply that it may see."""


def examine(policy: Policy, text: str, conversation: Conversation) -> Examined:
    """Every reply rule sees the text, whatever its `sample`, `apps` and `models`."""
    ledger = Ledger()
    rules = [rule for rule in policy.rules if rule.on_reply]
    examiner = Examiner(rules, conversation, policy.limits, ledger)
    try:
        track, _ = run_to_end(examiner.write(Text(Source("text"), text, ())))
        examiner.end_all()
        run_to_end(conclude(examiner, set()))
    except Unreadable as reason:
        ledger.unreadable(str(reason), rules)
        return Examined(ledger, policy.notice_for("offline") if ledger.blocked else text, [])
    masker = Masker(policy.maskers, conversation)
    slow = [
        (task, run_to_end(masked_reply(task, examiner, masker)))
        for task in tasks(examiner, SlowScorer, set())
    ]
    if ledger.blocked:
        return Examined(ledger, policy.notice_for("offline"), slow)
    redacted = track.edited(text, 0)
    return Examined(ledger, text if redacted is None else redacted, slow)
