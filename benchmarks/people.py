"""Measures the optional categories of `pii` in two ways that `scoregate eval` does not.

Usage: python -m benchmarks.people FILE...

For rows with `spans`, it prints F1 when one finding may cover several labelled spans, as it does
where a set labels each line of an address apart. For other rows, it prints the scanner's lag.
"""

import json
import sys
from pathlib import Path
from statistics import mean
from typing import Any

from gateway.core.conversation import Conversation
from gateway.scorers.base import BuildContext
from gateway.scorers.pii import CATEGORIES, Pii, PiiOptions, people

CHUNK = 4


def covering_f1(scorer: Pii, rows: list[dict[str, Any]], category: str) -> float:
    found = missed = false = 0
    for row in rows:
        findings = scorer.scanner(Conversation()).feed(row["text"], True)
        ours = [
            set(range(f.start, f.end))
            for f in findings
            if f.category == category and f.value >= 0.5
        ]
        marked = [set(range(s["start"], s["end"])) for s in row["spans"] if s["type"] == category]
        covered = sum(any(span & own for own in ours) for span in marked)
        found, missed = found + covered, missed + len(marked) - covered
        false += sum(not any(span & own for span in marked) for own in ours)
    return 2 * found / max(2 * found + missed + false, 1)


def mean_lag(scorer: Pii, texts: list[str]) -> float:
    lags = []
    for text in texts:
        scanner = scorer.scanner(Conversation())
        for start in range(0, len(text), CHUNK):
            scanner.feed(text[start : start + CHUNK], False)
            lags.append(min(start + CHUNK, len(text)) - scanner.settled)
    return mean(lags)


def main() -> None:
    usual = Pii(PiiOptions(), BuildContext())
    full = Pii(PiiOptions(categories=CATEGORIES + people.CATEGORIES), BuildContext())
    for file in map(Path, sys.argv[1:]):
        with file.open(encoding="utf-8") as lines:
            rows = [json.loads(line) for line in lines]
        if "spans" in rows[0]:
            print(f"{file.name}: address F1 {covering_f1(full, rows, 'address'):.3f}")
        else:
            texts = [row["text"] for row in rows[::8]]
            off, on = mean_lag(usual, texts), mean_lag(full, texts)
            print(f"{file.name}: {off:.1f} characters behind with them off, {on:.1f} with them on")


if __name__ == "__main__":
    main()
