"""Running a policy over rows, slow scorers included."""

import asyncio
from collections.abc import AsyncIterator
from itertools import batched

from gateway.cli.rows import Row
from gateway.inspection.masking import Masker
from gateway.inspection.offline import Examined, examine
from gateway.policy.policy import Policy
from gateway.scorers.base import SlowScorer

_ROWS_AT_ONCE = 8
_PREVIEW_CHARS = 160


async def examine_rows(policy: Policy, rows: list[Row]) -> AsyncIterator[tuple[Row, Examined]]:
    try:
        for batch in batched(rows, _ROWS_AT_ONCE):
            results = await asyncio.gather(*(_examine(policy, row) for row in batch))
            for pair in zip(batch, results, strict=True):
                yield pair
    finally:
        for rule in policy.rules:
            if isinstance(rule.scorer.scorer, SlowScorer):
                await rule.scorer.scorer.close()


async def _examine(policy: Policy, row: Row) -> Examined:
    result = examine(policy, row.text, row.conversation)
    for task, reply in result.slow:
        assert isinstance(task.named.scorer, SlowScorer)
        try:
            scores = [task.named.sign(score) for score in await task.named.scorer.score(reply)]
        except Exception as error:
            scores = [task.named.failure(error)]
        for score in scores:
            result.ledger.record(score, task.rules)
    return result


def preview(policy: Policy, row: Row) -> str:
    """The opening of a row's reply, masked."""
    masked = Masker(policy.maskers, row.conversation).mask(row.text)
    return masked[:_PREVIEW_CHARS] + ("…" if len(masked) > _PREVIEW_CHARS else "")
