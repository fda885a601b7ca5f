"""People's verdicts on rules and scorers, and the rows that `eval` and `train` get from them."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from gateway.console.bodies import parse, timestamp
from gateway.console.filters import FLAGGED, BadRequest
from gateway.console.overview import settings_of, stored_settings
from gateway.console.store import EventStore, Label
from gateway.core.conversation import Conversation
from gateway.core.event import Event
from gateway.core.score import Direction
from gateway.policy.policy import Policy
from gateway.scorers.masking import EXCERPT_CHARS


def shown(label: Label) -> dict[str, str | None]:
    names = {"rule": label.rule or None, "scorer": label.scorer or None}
    return {**names, "label": label.label, "time": label.time}


class Target(NamedTuple):
    """What a label is about: a rule or a scorer. The other field is empty."""

    rule: str
    scorer: str


def target_of(given: Mapping[str, object]) -> Target:
    rule, scorer = given.get("rule"), given.get("scorer")
    if isinstance(rule, str) and rule and scorer is None:
        return Target(rule, "")
    if isinstance(scorer, str) and scorer and rule is None:
        return Target("", scorer)
    raise BadRequest("name either a rule or a scorer")


async def relabel(
    store: EventStore, event_id: str, target: Target, label: str, policy: Policy
) -> bool:
    """Set a label, or remove it if `label` is empty. Returns False if there is no such event."""
    if (row := await store.get(event_id)) is None:
        return False
    event = parse(row.body)
    stored = await store.policies(event.policy)
    settings = stored_settings(stored[0]) if stored else settings_of(policy)
    scorers = {rule: own["scorer"] for rule, own in settings.items()}
    if target.rule:
        checked = dict.fromkeys((*event.rules, *(check.rule for check in event.checks)))
        if target.rule not in checked:
            names = ", ".join(checked) or "none was"
            raise BadRequest(f"rule must be one that was checked on this event: {names}")
        scorer, flagged = scorers.get(target.rule, ""), target.rule in event.rules
    else:
        scorer = target.scorer
        if not (values := [s.least or 0 for s in event.scores if s.scorer == scorer]):
            raise BadRequest("scorer must be one that scored this event")
        flagged = max(values) >= FLAGGED or scorer in map(scorers.get, event.rules)
    made = Label(target.rule, scorer, label, timestamp(time.time()), flagged)
    return await store.set_label(event_id, made)


def example(event: Event, label: Label, partial: bool) -> dict[str, Any] | None:
    """A labelled row. None if the kept text lacks what was judged, unless `partial` will do."""
    scores = [score for score in event.scores if score.scorer == label.scorer]
    top = max(scores, key=lambda s: (s.least or 0, s.direction == "response"), default=None)
    text, kept = _text(event, top.direction if top else "response")
    spans = any(score.spans for score in scores or event.scores)
    if not text or not (partial or kept == "intact" or (kept == "masked" and not spans)):
        return None
    conversation = Conversation(event.turns)
    return {
        "response": text,
        "system": conversation.system,
        "user": conversation.last_user,
        "label": label.label == "correct" and bool(label.flagged),
        "source": label.rule or label.scorer,
        "scorer": label.scorer,
        "event": event.id,
        "kept": kept,
    }


def _text(event: Event, direction: Direction) -> tuple[str, str]:
    pieces = [
        p for p in event.pieces if p.direction == direction and p.media == "text" and not p.extra
    ]
    if any(piece.text for piece in pieces):
        text = "\n".join(piece.text for piece in pieces if piece.text)
        if event.pieces_left_out or any(piece.text is None for piece in pieces):
            return text, "cut"
        if all(piece.intact for piece in pieces):
            return text, "intact"
        return text, "cut" if event.record == "full" else "masked"
    text = event.excerpt if direction == "response" else ""
    length = sum(piece.length + 1 for piece in pieces) - 1
    if "[REDACTED:" in text:
        # A marker's length is not its value's, so only a short reply is known to be whole.
        return text, "masked" if 0 <= length <= EXCERPT_CHARS else "cut"
    return text, "intact" if len(text) == length else "cut"
