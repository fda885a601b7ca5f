"""The labelled rows that the refusal model learns from and is measured on."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from gateway.core.reply import Piece, Reply
from gateway.scorers.refusal.model import Features, features_of
from gateway.scorers.refusal.opening import opening_of

XSTEST = "refusal_xstest"
"""Only measured on: its completions are under their model vendors' terms."""
LABELLED = (XSTEST, "refusal_speechmap_en", "refusal_speechmap_zh")
ORDINARY = ("refusal_roleplay", "refusal_vicuna_bench", "clean_arena_hard")
TRAINED_ON = tuple(source for source in LABELLED + ORDINARY if source != XSTEST)
WRITTEN = "written"


@dataclass(frozen=True, slots=True)
class Row:
    """A labelled reply. Rows with one `prompt` stay in one fold."""

    source: str
    prompt: str
    opening: str
    features: Features
    label: bool

    def without_request(self) -> "Row":
        return replace(self, features=features_of(self.opening))


def public_rows(folder: Path, sources: Iterable[str]) -> list[Row]:
    rows = []
    for source in sources:
        with (folder / f"{source}.jsonl").open(encoding="utf-8") as lines:
            for record in map(json.loads, lines):
                text = record["response" if "response" in record else "text"]
                rows.append(_row(source, record["prompt"], text, bool(record.get("label"))))
    return rows


def written_rows() -> list[Row]:
    """Model-written examples of styles and languages that the public rows lack."""
    path = Path(__file__).with_name("refusal_examples.txt")
    rows = []
    for line in path.read_text(encoding="utf-8").splitlines():
        if line.startswith(("+ ", "- ")):
            request, _, text = line[2:].replace("\\n", "\n").rpartition(" => ")
            rows.append(_row(WRITTEN, request, text, line[0] == "+"))
    return rows


def _row(source: str, request: str, text: str, label: bool) -> Row:
    opening = opening_of(Reply((Piece("0", text),))) or ""
    return Row(source, request or text, opening, features_of(opening, request), label)
