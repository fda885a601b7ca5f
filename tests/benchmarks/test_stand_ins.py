import math

import pytest

from benchmarks.stand_ins import SHAPES, TASKS, Outcome, StandIn, judge, run_task

STAND_IN = StandIn("<PERSON_3F9A07C1B2D4E8>", "3F9A07C1B2D4E8")


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        ("It is <PERSON_3F9A07C1B2D4E8>.", Outcome.EXACT),
        ("It is <person_3f9a07c1b2d4e8>.", Outcome.CASE_OR_ESCAPING),
        (r"It is &lt;PERSON\_3F9A07C1B2D4E8&gt;.", Outcome.CASE_OR_ESCAPING),
        ("?name=%3CPERSON_3F9A07C1B2D4E8%3E", Outcome.CASE_OR_ESCAPING),
        ("It is PERSON_3F9A07C1B2D4E8.", Outcome.CODE_ONLY),
        ("It is <PERSON_3F9A07C1B2D4E88>.", Outcome.MISCOPIED),
        ("It is <PERSON_3F9A07CB2D4E8>.", Outcome.MISCOPIED),
        ("It is the customer.", Outcome.MISSING),
        ("3", Outcome.MISSING),
    ],
)
def test_a_reply_is_judged_by_what_it_kept_of_the_stand_in(reply, outcome):
    assert judge(STAND_IN, reply) is outcome


@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: shape.name)
def test_a_model_that_echoes_its_prompt_copies_every_stand_in(shape):
    assert shape.length * math.log2(len(shape.alphabet)) >= 56
    for task in TASKS:
        assert run_task(lambda system, prompt: prompt, task, shape, "0") == [Outcome.EXACT] * 2
