"""Measures `ner` on files of `text` and `spans`: python -m benchmarks.ner FILE..."""

import argparse
import json
import time
from pathlib import Path

from gateway.core.reply import Piece, Reply
from gateway.scorers.base import ConfiguredScorer
from gateway.scorers.registry import build
from gateway.scorers.running import run_fast

type Range = tuple[int, int]


def people(ner: ConfiguredScorer, text: str) -> list[Range]:
    scores = run_fast(ner, Reply((Piece("text", text),)))
    if errors := [score.error for score in scores if score.error]:
        raise SystemExit(errors[0])
    return [(span.start, span.end) for score in scores for span in score.spans]


def overlapping(these: list[Range], those: list[Range]) -> int:
    return sum(any(start < b and a < end for a, b in those) for start, end in these)


def measure(ner: ConfiguredScorer, path: Path, every: int) -> str:
    rows = [json.loads(line) for line in path.read_bytes().splitlines()[::every]]
    started = time.process_time()
    found = [people(ner, row["text"]) for row in rows]
    seconds = time.process_time() - started
    kilobytes = sum(len(row["text"].encode()) for row in rows) / 1024
    true = [
        [(span["start"], span["end"]) for span in row.get("spans", ()) if span["type"] == "person"]
        for row in rows
    ]
    count, wanted = sum(map(len, found)), sum(map(len, true))
    precision = sum(map(overlapping, found, true)) / (count or 1)
    recall = sum(map(overlapping, true, found)) / (wanted or 1)
    exact = sum(len({*ours} & {*theirs}) for ours, theirs in zip(found, true, strict=True))
    return (
        f"{path.stem}: {len(rows)} rows, {sum(map(bool, found))} flagged, "
        f"precision {precision:.3f}, recall {recall:.3f}, "
        f"F1 {2 * precision * recall / (precision + recall or 1):.3f}, "
        f"exact F1 {2 * exact / (count + wanted or 1):.3f}, "
        f"{1000 * seconds / kilobytes:.0f} ms of CPU per KB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--every", type=int, default=1, help="read every Nth row")
    arguments = parser.parse_args()
    ner = build("ner", {"type": "ner"})
    people(ner, "Warming up.")
    for path in arguments.files:
        print(measure(ner, path, arguments.every), flush=True)


if __name__ == "__main__":
    main()
