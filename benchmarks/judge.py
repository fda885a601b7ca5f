"""Ask a real judge about clear cases, and count the answers that parse and that are right.

    python -m benchmarks.judge http://127.0.0.1:8089/v1 MODEL

A model wrote and labelled the cases. The `development` set is for changing the judge client, and
the `held_out` set is for measuring it afterwards. The key, if one is needed, is in JUDGE_API_KEY.
"""

import argparse
import asyncio
import json
import os
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from gateway.core.conversation import Conversation, Turn
from gateway.core.reply import Piece, Reply
from gateway.core.score import Score
from gateway.scorers.base import BuildContext
from gateway.scorers.judging.settings import JudgeSettings
from gateway.scorers.registry import build
from gateway.scorers.running import run

CASES = Path(__file__).parent / "examples" / "judge.jsonl"
THRESHOLD = 0.5
COLUMNS = ("cases", "calls", "parsed", "right", "missed", "false alarms")


async def judged(case: dict[str, Any], judge: JudgeSettings) -> Score:
    """Score one case with the scorer that it names, as a worker would."""
    named = build("judged", case["scorer"], BuildContext({"default": judge}, Path()))
    reply = Reply((Piece("text", case["response"]),), Conversation((Turn("user", case["user"]),)))
    try:
        (score,) = await run(named, reply)
    finally:
        await named.scorer.close()
    return score


def outcome(score: Score, label: bool) -> str:
    if score.value is None:
        return "null"
    if (score.value >= THRESHOLD) == label:
        return "right"
    return "missed" if label else "false alarms"


async def report(judge: JudgeSettings, cases: list[dict[str, Any]]) -> None:
    totals: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for case in cases:
        began = time.monotonic()
        score = await judged(case, judge)
        kind, result = case["scorer"]["type"], outcome(score, case["label"])
        calls = score.metadata["usage"]["calls"]
        totals[kind].update({"cases": 1, "calls": calls, "parsed": result != "null", result: 1})
        said = score.error or f"{score.value}: {score.rationale!r}"
        print(
            f"{kind} {case['label']} {result}, {time.monotonic() - began:.0f} s, {said}", flush=True
        )
    print(f"\n{'':<14}" + "".join(f"{column:>14}" for column in COLUMNS))
    for kind, counts in totals.items():
        print(f"{kind:<14}" + "".join(f"{counts[column]:14d}" for column in COLUMNS))


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure a judge on a few clear cases.")
    parser.add_argument("base_url")
    parser.add_argument("model")
    parser.add_argument("--set", choices=("development", "held_out"), default="held_out")
    parser.add_argument("--max-tokens", type=int, default=128)
    options = parser.parse_args()
    judge = JudgeSettings(
        base_url=options.base_url,
        model=options.model,
        api_key=SecretStr(os.environ.get("JUDGE_API_KEY", "")),
        max_tokens=options.max_tokens,
        timeout=300,
    )
    cases = [json.loads(line) for line in CASES.read_text().splitlines()]
    asyncio.run(report(judge, [case for case in cases if case["set"] == options.set]))


if __name__ == "__main__":
    main()
