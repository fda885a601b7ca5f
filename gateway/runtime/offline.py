"""Driving the engine with no proxy and no bus."""

import asyncio
from collections import deque
from collections.abc import Sequence

from gateway.core.reply import Reply
from gateway.engine.events import ScoreRequest, Step, Stop
from gateway.engine.offline import ScanResult, examining
from gateway.policy.policy import Policy, Rule
from gateway.scorers.running import run


async def examine(policy: Policy, reply: Reply, rules: Sequence[Rule] | None = None) -> ScanResult:
    """By default every reply rule sees it, whatever its `sample`, `apps`, `models` and `wait`."""
    if rules is None:
        rules = [rule for rule in policy.rules if rule.on_reply]
    steps: deque[Step] = deque()
    work = examining(policy, rules, reply, steps)
    while True:
        try:
            stop = next(work)
        except StopIteration as finished:
            examined: ScanResult = finished.value
            return examined
        if stop is Stop.INPUT:
            errands = [step for step in steps if isinstance(step, ScoreRequest)]
            steps.clear()
            results = await asyncio.gather(*(run(e.configured, e.reply) for e in errands))
            for errand, scores in zip(errands, results, strict=True):
                errand.scores = scores
