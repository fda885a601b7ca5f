import asyncio
import subprocess
import sys
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.scorers.base import Failure
from gateway.scorers.local.runner import BATCH_TOKENS, Runner, shared
from gateway.scorers.local.tokens import windows
from gateway.scorers.quota import urgent


class Gated:
    """A model that records its batches, and stops in each until it is let go."""

    def __init__(self):
        self.batches, self.busy, self.go = [], threading.Event(), threading.Event()

    def infer(self, batch):
        self.batches.append(list(batch))
        self.busy.set()
        self.go.wait()
        if "bad" in batch:
            raise ValueError("scored text")
        return [item.upper() for item in batch]


async def test_waiting_jobs_share_a_batch_urgent_ones_go_first_and_cancelled_ones_never():
    model = Gated()
    runner = Runner("m", lambda: model)

    async def job(text, held=False):
        urgent.set(held)
        return await runner.infer([text])

    first = asyncio.create_task(job("first"))
    await asyncio.to_thread(model.busy.wait)
    jobs = [asyncio.create_task(j) for j in (job("a"), job("b"), job("held", True), job("gone"))]
    await asyncio.sleep(0)
    jobs[-1].cancel()
    await asyncio.wait(jobs[-1:])
    model.go.set()
    assert await asyncio.gather(first, *jobs[:-1]) == [["FIRST"], ["A"], ["B"], ["HELD"]]
    assert model.batches == [["first"], ["held"], ["a", "b"]]


async def test_batches_are_bounded_and_an_error_quotes_no_text_and_stops_nothing():
    model = Gated()
    model.go.set()
    runner = Runner("m", lambda: model)
    with pytest.raises(Failure, match=r"^m raised ValueError$"):
        await runner.infer(["bad"])
    await runner.infer(["x" * (BATCH_TOKENS // 2)] * 5)
    assert [len(batch) for batch in model.batches[1:]] == [2, 2, 1]


async def test_a_failed_load_is_not_repeated_for_every_job():
    tries = []

    def load():
        tries.append(1)
        raise OSError("disk full")

    runner = Runner("m", load)
    for _ in range(3):
        with pytest.raises(Failure, match=r"cannot load m \(OSError: disk full\)"):
            await runner.model()
    assert len(tries) == 1


async def test_scorers_that_name_one_model_share_it():
    assert await shared("m", Gated).model() is await shared("m", Gated).model()


@given(st.integers(1, 300), st.integers(1, 50), st.integers(0, 80))
def test_windows_are_full_and_leave_no_token_out(length, size, overlap):
    found = windows(tuple(range(length)), size, overlap)
    assert {len(window) for window in found} == {min(size, length)}
    assert {token for window in found for token in window} == set(range(length))


def test_building_needs_no_extra_and_starting_names_it():
    program = """
import asyncio, sys
for name in "torch transformers numpy onnxruntime tokenizers huggingface_hub sklearn".split():
    sys.modules[name] = None
from gateway.scorers.registry import build
for spec in (
    {"type": "violence"},
    {"type": "roblox_pii", "raw": True},
    {"type": "hf_classifier", "model": "a/b"},
):
    scorer = build("s", spec).scorer
    try:
        asyncio.run(scorer.start())
    except Exception as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    extras = [line.rpartition("[")[2] for line in done.stdout.splitlines()]
    assert extras == ["embeddings]'", "transformers]'", "transformers]'"], done.stderr
