"""Replies in every format, through the engine.

An input is a byte that picks the sample, a byte that picks the policy, and a document to a line.
"""

from contextlib import ExitStack
from functools import cache
from random import Random
from typing import Any
from unittest.mock import patch

from fuzz.mutation import JSON_WORDS, mutate_lines
from fuzz.samples import SAMPLES, WHOLE, Sample
from gateway.bus import messages
from gateway.engine import following, inspection, pieces
from gateway.wire import long_strings
from gateway.wire.formats import format_for
from gateway.wire.framing import whole
from tests.support import chat
from tests.support.engine import Run, policy

WORDS = JSON_WORDS
POLICIES = [
    policy("pii redact", record="masked"),
    policy("pii block"),
    policy("pii redact", "secrets redact", on_error="pass"),
    policy("pii block", mode="shadow"),
    policy("pii pseudonymize", "pii redact"),
]


def head(sample: int, rules: int) -> bytes:
    """Offset, so that neither byte is a line's end."""
    return bytes([32 + sample, 32 + rules])


def picked(data: bytes, policies: list[Any]) -> tuple[Sample, Any]:
    return SAMPLES[(data[0] - 32) % len(SAMPLES)], policies[(data[1] - 32) % len(policies)]


@cache
def seeds() -> list[bytes]:
    return [
        b"\n".join([head(number, rules), *sample.lines])
        for number, sample in enumerate(SAMPLES)
        for rules in (0, 1)
    ]


def mutate(data: bytes, random: Random) -> bytes:
    return mutate_lines(data, seeds(), random)


def check_ending(run: Any) -> None:
    assert run.event and run.closed
    assert "the inspection failed" not in (run.event.unscanned_reason or ""), run.event
    assert not run.event.scanned or not any(score.error for score in run.event.scores), run.event
    assert messages.decode(messages.encode(run.event).body)


def _outcome(sample: Sample, rules: Any, chunks: list[bytes]) -> tuple[object, ...]:
    with patch("os.urandom", bytes), patch("time.time", float):  # A block's ending has both.
        run = Run(rules, sample.request, sample.path)
        run.begin(sample.wrapping.content_type).feed(*chunks).end()
    check_ending(run)
    event = run.event
    if not rules.enforced or (event.action == "pass" and event.scanned and not event.error):
        assert run.body == b"".join(chunks), "a reply that nothing stopped was changed"
    spans = [(score.category, score.spans) for score in event.scores]
    return run.body, event.action, event.scanned, event.provider_refused, spans


def _short_slices(size: int) -> ExitStack:
    """Have a short reply taken in slices, as a huge one is."""
    patches = ExitStack()
    for module in (long_strings, whole, pieces, inspection):
        patches.enter_context(patch.object(module, "LONG", size))
    patches.enter_context(patch.object(following, "_SLICE_CHARS", size))
    return patches


def check(data: bytes) -> None:
    if len(data) < 4:
        return
    (sample, rules), random = picked(data, POLICIES), Random(data)
    frames = sample.wrapping.wrap(data[3:].split(b"\n"))
    expected = _outcome(sample, rules, frames)
    cut = chat.recut(b"".join(frames), random, random.choice([300, 5000]))
    assert _outcome(sample, rules, cut) == expected, "it depends on how the bytes are cut"
    if (found := format_for("POST", sample.path)) and found.api.repeatable:
        with patch.object(found.api, "repeatable", False):
            assert _outcome(sample, rules, frames) == expected, "a template differs from a parse"
    if sample.wrapping is WHOLE:
        with _short_slices(random.randint(13, 40)):
            assert _outcome(sample, rules, frames) == expected, "slices differ from one step"
