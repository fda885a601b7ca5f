"""The policy lines that would end a false alarm, and how many stored exchanges they would clear.

The console never edits the policy. The operator pastes the lines into the file.
"""

import asyncio
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import asdict
from typing import Any

from aiohttp import web

from gateway.console.bodies import parse
from gateway.console.filters import BadRequest, Filter, parameters
from gateway.console.json_http import problem
from gateway.console.live_state import LiveState
from gateway.console.store import EventStore, walk
from gateway.core.event import Event
from gateway.core.score import Score, Span
from gateway.policy.allowing import allowing
from gateway.policy.policy import Policy

MOST_VALUES = 20
"""Values that are offered for one rule of one exchange."""
MOST_COUNTED = 5000
"""Stored exchanges that are read for one count, newest first for each value."""


def false_alarm_routes(store: EventStore, live_state: LiveState) -> list[web.RouteDef]:
    async def allow(request: web.Request) -> web.Response:
        given = parameters(request.query.items(), ("rule", "digests"))
        if (row := await store.get(request.match_info["id"])) is None:
            return problem(404, "there is no event with this id")
        event = parse(row.body)
        if (rule := given.get("rule", "")) not in event.rules:
            names = ", ".join(event.rules) or "none did"
            raise BadRequest(f"rule must be one that fired on this event: {names}")
        chosen = given["digests"].split(",") if "digests" in given else None
        return web.json_response(await _offer(store, live_state.policy, event, rule, chosen))

    return [web.get("/api/events/{id}/allow", allow)]


async def _offer(
    store: EventStore, policy: Policy, event: Event, rule: str, chosen: Sequence[str] | None
) -> dict[str, Any]:
    scores = [score for score in event.scores if rule in score.rules]
    found = {s.digest: score.category for score in scores for s in _flagged(score) if s.digest}
    if reason := _why_not(policy, scores, found):
        return {"reason": reason}
    scorer = scores[0].scorer
    allowed = policy.scorers[scorer].scorer.allowed_digests
    values = [digest for digest in found if digest not in allowed]
    offered = values[:MOST_VALUES]
    if chosen is not None and not set(chosen) <= set(offered):
        raise BadRequest(f"digests must be some of these, parted by commas: {','.join(offered)}")
    digests = [digest for digest in offered if chosen is None or digest in chosen]
    insertion = await asyncio.to_thread(allowing, policy.text, scorer, digests)
    return {
        "reason": None,
        "policy": policy.name,
        "scorer": scorer,
        "values": [{"digest": d, "category": found[d], "chosen": d in digests} for d in offered],
        "values_left_out": len(values) - len(offered),
        "paste": asdict(insertion),
        "clears_this": _is_cleared(event, scorer, {*digests, *allowed}),
        **await _count(store, scorer, digests, allowed),
    }


def _why_not(policy: Policy, scores: Sequence[Score], digests: Collection[str]) -> str | None:
    if not any(score.spans for score in scores):
        return "This rule fired on no value, so there is none to allow. Check its threshold."
    name = scores[0].scorer
    if (configured := policy.scorers.get(name)) is None:
        return f"The policy in force no longer has the scorer {name}."
    if "allow" not in configured.scorer.options.model_fields:
        parts = ", ".join(part.name for part in configured.scorer.parts)
        advice = f"Allow the value in the scorer that it wraps: {parts}." if parts else ""
        return f"The scorer {name} has no allow option. {advice or 'Check its threshold.'}"
    if not digests:
        return "This exchange was recorded without digests, so its values cannot be named."
    if set(digests) <= configured.scorer.allowed_digests:
        return "The policy in force already allows what this rule flagged here."
    return None


async def _count(
    store: EventStore, scorer: str, digests: Sequence[str], allowed: Collection[str]
) -> dict[str, int | bool]:
    """Of the exchanges in which one of these values fired a rule, those left with no rule."""
    seen, cleared, all_allowed = set[str](), Counter[bool](), {*digests, *allowed}
    complete = True
    for digest in digests:
        async for rows in walk(store, Filter.parse({"digest": digest}, b""), text=False):
            fresh = [row for row in rows if row.id not in seen]
            room = MOST_COUNTED - len(seen)
            for row in fresh[:room]:
                seen.add(row.id)
                event = parse(row.body)
                own = (score for score in event.scores if score.scorer == scorer)
                if any(span.digest in digests for score in own for span in _flagged(score)):
                    cleared[_is_cleared(event, scorer, all_allowed)] += 1
            if len(fresh) > room:
                complete = False
                break
        if not complete:
            break
    return {"cleared": cleared[True], "still_flagged": cleared[False], "complete": complete}


def _flagged(score: Score) -> list[Span]:
    """The spans on which the score fired a rule."""
    return [span for span in score.spans if span.escaped is not None] if score.rules else []


def _is_cleared(event: Event, scorer: str, digests: Collection[str]) -> bool:
    """Whether these values, as this scorer found them, are all that any rule fired on."""
    fired = [score for score in event.scores if score.rules]
    explained = {rule for score in fired for rule in score.rules}
    if set(event.rules) - explained or any(check.failed_closed for check in event.checks):
        return False
    return all(
        score.scorer == scorer
        and "span_count" not in score.metadata
        and bool(spans := _flagged(score))
        and all(span.digest in digests for span in spans)
        for score in fired
    )
