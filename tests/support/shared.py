"""The public data sets, which lie beside the checkout and are never committed."""

import json
from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


def rows(name):
    path = DATA / f"{name}.jsonl"
    if not path.exists():
        pytest.skip(f"needs ../shared/data/{path.name}")
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]
