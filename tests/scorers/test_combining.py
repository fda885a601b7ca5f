import asyncio
import itertools
import json
import random

import pytest

import gateway
from gateway import Score, make_reply
from gateway.scorers.base import BuildContext, ConfiguredScorer, TextScorer
from gateway.scorers.registry import build
from gateway.scorers.running import run
from tests.support import fakes
from tests.support.judge import MockJudge

EMAIL = fakes.email(random.Random(3))
UNSURE, FAILED, ABSENT = [Score(value=None)], [Score(value=None, error="broke")], []


class Fixed(TextScorer):
    categories = frozenset()

    def __init__(self, result):
        self.scores = result if isinstance(result, list) else [Score(value=result)]
        self.calls = 0

    def score(self, reply):
        self.calls += 1
        return self.scores


def combine(kind, *results, **options):
    parts = {
        str(n): ConfiguredScorer(str(n), {}, "", Fixed(result)) for n, result in enumerate(results)
    }
    of = "0" if kind in ("not", "threshold") else list(parts)
    named = build("c", {"type": kind, "of": of, **options}, BuildContext(part=parts.__getitem__))
    return asyncio.run(run(named, make_reply("text"))), [p.scorer.calls for p in parts.values()]


@pytest.mark.parametrize(
    ("kind", "results", "value"),
    [
        ("all", [0.5, 1], 1),
        ("all", [0.4, 1], 0),
        ("all", [ABSENT, 1], 0),
        ("any", [0.4, 0.6], 1),
        ("majority", [1, 0], 0),
        ("majority", [1, 0, 1], 1),
        ("max", [0.2, [Score(value=0.1), Score(value=0.7)]], 0.7),
        ("min", [0.2, 0.7], 0.2),
        ("mean", [0.25, 0.75, ABSENT], 0.5),
        ("not", [0.2], 1),
        ("not", [UNSURE], None),
        ("any", [[Score(value=0.9), *UNSURE]], 1),
        ("fallback", [UNSURE, 0.7], 0.7),
        ("fallback", [FAILED, 0.7], 0.7),
        ("fallback", [UNSURE, ABSENT], None),
    ],
)
def test_values(kind, results, value):
    (score,), _ = combine(kind, *results)
    assert (score.value, score.error) == (value, None)


@pytest.mark.parametrize("kind", ["all", "any", "majority", "max", "min", "mean"])
def test_a_failed_part_matters_only_if_it_could_have_changed_the_result(kind):
    for others in itertools.product([0, 0.7, 1], repeat=2):
        possible = {combine(kind, *others, value)[0][0].value for value in (0, 0.3, 0.8, 1)}
        (score,), _ = combine(kind, *others, FAILED)
        expected = (possible.pop(), None) if len(possible) == 1 else (None, "2: broke")
        assert (score.value, score.error) == expected


@pytest.mark.parametrize("kind", ["all", "mean", "not", "threshold"])
def test_no_part_that_applies_gives_no_score(kind):
    assert combine(kind, ABSENT)[0] == []


def test_threshold_keeps_the_number():
    (score,), _ = combine("threshold", 0.7, threshold=0.8)
    assert (score.value, score.metadata["original_value"]) == (0, 0.7)


def test_fallback_stops_at_a_verdict_and_keeps_an_unanswered_error():
    assert combine("fallback", 0.1, 1)[1] == [1, 0]
    assert any(score.error for score in combine("fallback", FAILED, UNSURE)[0])


@pytest.mark.parametrize("raw", [False, True])
def test_fast_parts_read_unmasked_text_and_spare_the_judge(raw):
    with MockJudge() as judge:
        policy = {
            "judges": {"default": {"base_url": judge.url, "model": "m"}},
            "scorers": {
                "misinfo": {"type": "likert", "scale": "misinformation"},
                "unmasked": {"type": "likert", "scale": "misinformation", "raw": raw},
                "inner": {"type": "all", "of": ["misinfo", "pii", "unmasked"]},
                "outer": {"type": "not", "of": "inner"},
            },
        }
        with gateway.Gate(policy) as gate:
            assert [s.value for s in gate.score("The moon is cheese.", "outer")] == [1]
            assert not judge.requests
            assert [s.value for s in gate.score(f"{EMAIL} is cheese.", "outer")] == [0]
        seen = sorted(EMAIL in json.dumps(request.body) for request in judge.requests)
        assert seen == [False, raw]


@pytest.mark.parametrize(
    ("of", "message"),
    [(["pii", "pi"], r"of\[1\]"), (["c"], "wraps itself"), (["pii", "pii"], "twice"), ([], "of")],
)
def test_a_mistake_names_its_place(of, message):
    with pytest.raises(gateway.PolicyError, match=message):
        gateway.Gate({"scorers": {"c": {"type": "any", "of": of}}})
