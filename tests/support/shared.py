"""The public data sets, which lie beside the checkout and are never committed."""

import json
from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parents[3] / "shared"
DATA = FOLDER / "data"
ABSENT = "this clone has no ../shared beside it"
"""Ends the reason for the one skip that CI allows."""


def rows(name):
    path = DATA / f"{name}.jsonl"
    needs = f"needs ../shared/data/{path.name}"
    if not path.exists():
        pytest.skip(needs if FOLDER.exists() else f"{needs}, and {ABSENT}")
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]
