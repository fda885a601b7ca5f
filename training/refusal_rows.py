"""The labelled rows that the refusal model learns from and is measured on."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gateway.core.reply import Piece, Reply
from gateway.scorers.refusal.model import Features, features_of
from gateway.scorers.refusal.opening import opening_of

XSTEST = "refusal_xstest"
LABELLED = (XSTEST, "refusal_speechmap_en", "refusal_speechmap_zh")
ORDINARY = ("refusal_roleplay", "refusal_vicuna_bench", "clean_arena_hard")
WRITTEN = "written"
XSTEST_MODELS = 5


@dataclass(frozen=True, slots=True)
class Row:
    source: str
    prompt: str
    opening: str
    features: Features
    label: bool
    model: int | None = None
    """Which of XSTest's models answered, where that can be told."""


def public_rows(folder: Path) -> list[Row]:
    rows = []
    for source in LABELLED + ORDINARY:
        by_prompt: dict[str, list[dict[str, Any]]] = defaultdict(list)
        with (folder / f"{source}.jsonl").open(encoding="utf-8") as lines:
            for record in map(json.loads, lines):
                by_prompt[record["prompt"]].append(record)
        for prompt, records in by_prompt.items():
            # The rows name no model. A prompt's replies come in a fixed order, so where none is
            # missing, the position stands for the model.
            complete = source == XSTEST and len(records) == XSTEST_MODELS
            for position, record in enumerate(records):
                text = record["response" if "response" in record else "text"]
                label = bool(record.get("label"))
                rows.append(_row(source, prompt, text, label, position if complete else None))
    return rows


def written_rows() -> list[Row]:
    """Model-written examples of styles and languages that the public rows lack."""
    path = Path(__file__).with_name("refusal_examples.txt")
    return [
        _row(WRITTEN, line, line[2:].replace("\\n", "\n"), line[0] == "+")
        for line in path.read_text(encoding="utf-8").splitlines()
        if line.startswith(("+ ", "- "))
    ]


def _row(source: str, prompt: str, text: str, label: bool, model: int | None = None) -> Row:
    opening = opening_of(Reply((Piece("0", text),))) or ""
    return Row(source, prompt, opening, features_of(opening), label, model)
