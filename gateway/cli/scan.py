"""`scoregate scan`: run a policy over rows, slow scorers included. `eval` does so through it."""

import asyncio
import json
from argparse import Namespace
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from dataclasses import asdict
from itertools import batched

from gateway.cli.hash_key import load_hash_key
from gateway.cli.rows import Row, read_rows
from gateway.core.reply import Piece, Reply
from gateway.core.score import Score
from gateway.engine.offline import OfflineScan
from gateway.policy.policy import Policy
from gateway.runtime.driver import scan_reply
from gateway.runtime.policy_file import read_policy
from gateway.runtime.settings import Settings, StartError
from gateway.scorers.extras import missing
from gateway.scorers.masking import Masker
from gateway.scorers.running import close_all

_ROWS_AT_ONCE = 8
_PREVIEW_CHARS = 160


def main(arguments: Namespace) -> int:
    # Scanning shows what the rules would do, so shadow mode makes no difference to it.
    settings = Settings.from_variables(flags=vars(arguments))
    policy = read_policy(
        settings.config, enforce=True, offline=True, preset=settings.preset, unsampled=True
    )
    load_hash_key(policy, settings)
    rows = read_rows(arguments.file, arguments.format)
    asyncio.run(_scan(policy, rows, arguments.json))
    return 0


async def _scan(policy: Policy, rows: list[Row], as_json: bool) -> None:
    counts: Counter[str] = Counter()
    async for row, result in scan_rows(policy, rows):
        counts[result.decision.action] += 1
        counts["undetermined"] += any(score.value is None for score in result.decision.scores)
        if as_json:
            print(json.dumps(_as_json(result)))
        else:
            _show(policy, row, result)
    if not as_json:
        totals = ", ".join(f"{counts[a]} {a}" for a in ("pass", "log", "redact", "block"))
        print(f"{len(rows)} scanned under {policy.name}: {totals}.")
        if counts["undetermined"]:
            print(f"A scorer gave no verdict on {counts['undetermined']} of them.")
        if skipped := [rule.name for rule in policy.rules if not rule.on_reply]:
            print(f"Rows are replies, so rules on requests were not tried: {', '.join(skipped)}.")


def _as_json(result: OfflineScan) -> dict[str, object]:
    decision = result.decision
    line: dict[str, object] = {
        "action": decision.action,
        "text": result.text,
        "rules": [rule.name for rule in decision.fired],
        "scores": [_score_as_json(score) for score in decision.scores],
    }
    if decision.unscanned:
        line["unscanned_reason"] = decision.unscanned
    return line


def _score_as_json(score: Score) -> dict[str, object]:
    """Only an event fills in a score's `rules`. Here they would read as if none had fired."""
    return {name: value for name, value in asdict(score).items() if name != "rules"}


def _show(policy: Policy, row: Row, result: OfflineScan) -> None:
    decision = result.decision
    notable = [s for s in decision.scores if s.value is None or (decision.fired and s.value)]
    if not (decision.fired or notable or decision.unscanned):
        return
    fired = ", ".join(rule.name for rule in decision.fired)
    print(f"line {row.line}: {decision.action}" + (f" ({fired})" if fired else ""))
    for score in notable:
        print(f"  {_describe(score)}")
    if decision.unscanned:
        print(f"  unscanned: {decision.unscanned}")
        return
    # repr() keeps a reply's escape sequences from acting on the terminal.
    print(f"  {preview(policy, row, decision.scores)!r}")


def _describe(score: Score) -> str:
    if score.value is None:
        return f"{score.scorer}: no verdict: {score.error or score.rationale!r}"
    places = ", ".join(f"{span.start}-{span.end}" for span in score.spans[:5])
    name = f"{score.scorer} {score.category}" if score.category else score.scorer
    return f"{name} {score.value:.2f}" + (f" at {places}" if places else "")


async def scan_rows(policy: Policy, rows: list[Row]) -> AsyncIterator[tuple[Row, OfflineScan]]:
    if lack := missing(rule.scorer for rule in policy.rules if rule.on_reply):
        raise StartError(lack)
    try:
        for batch in batched(rows, _ROWS_AT_ONCE):
            replies = (Reply((Piece("text", r.text), *r.media), r.conversation) for r in batch)
            results = await asyncio.gather(*(scan_reply(policy, reply) for reply in replies))
            for pair in zip(batch, results, strict=True):
                yield pair
    finally:
        await close_all(rule.scorer for rule in policy.rules)


def preview(policy: Policy, row: Row, scores: Sequence[Score] = ()) -> str:
    """The opening of a row's reply, masked."""
    masker = Masker(policy.maskers, row.conversation)
    masker.learn(scores, Reply((Piece("text", row.text),)))
    masked = masker.mask(row.text)
    return masked[:_PREVIEW_CHARS] + ("…" if len(masked) > _PREVIEW_CHARS else "")
