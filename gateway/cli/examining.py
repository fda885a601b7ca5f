"""Running a policy over rows, slow scorers included."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from itertools import batched

from gateway.cli.rows import Row
from gateway.core.reply import Piece, Reply
from gateway.core.score import Score
from gateway.engine.masking import Masker
from gateway.engine.offline import ScanResult
from gateway.policy.policy import Policy
from gateway.runtime.offline import examine
from gateway.runtime.settings import StartError
from gateway.scorers.extras import missing
from gateway.scorers.running import close_all

_ROWS_AT_ONCE = 8
_PREVIEW_CHARS = 160


async def examine_rows(policy: Policy, rows: list[Row]) -> AsyncIterator[tuple[Row, ScanResult]]:
    if lack := missing(rule.scorer for rule in policy.rules if rule.on_reply):
        raise StartError(lack)
    try:
        for batch in batched(rows, _ROWS_AT_ONCE):
            results = await asyncio.gather(*(_examine(policy, row) for row in batch))
            for pair in zip(batch, results, strict=True):
                yield pair
    finally:
        await close_all(rule.scorer for rule in policy.rules)


async def _examine(policy: Policy, row: Row) -> ScanResult:
    return await examine(policy, Reply((Piece("text", row.text), *row.media), row.conversation))


def preview(policy: Policy, row: Row, scores: Sequence[Score] = ()) -> str:
    """The opening of a row's reply, masked."""
    masker = Masker(policy.maskers, row.conversation)
    masker.learn(scores, Reply((Piece("text", row.text),)))
    masked = masker.mask(row.text)
    return masked[:_PREVIEW_CHARS] + ("…" if len(masked) > _PREVIEW_CHARS else "")
