import asyncio

import pytest

from gateway.core.score import Score
from gateway.core.verdict import Trigger
from gateway.scorers.base import Abstain, BuildContext, ConfiguredScorer, SlowScorer
from gateway.scorers.masking import NOTE_CHARS
from gateway.scorers.registry import build
from gateway.worker.scoring import JobRunner
from tests.bus.helpers import build_context, job, likert
from tests.support.judge import MockJudge


class Scripted(SlowScorer):
    queue = "default"

    def __init__(self, outcome):
        self.outcome = outcome

    async def score(self, reply):
        if isinstance(self.outcome, Exception):
            raise self.outcome
        return await asyncio.Future() if self.outcome == "hang" else self.outcome


MASKING = BuildContext(maskers=[build("words", {"type": "regex", "patterns": {"p": "hunter2"}})])
MASK = "[REDACTED:p]"


async def run(outcome, **fields):
    configured = ConfiguredScorer("mine", {}, "print", Scripted(outcome))
    return await JobRunner([configured], MASKING, deadline=0.05).report(job(configured, **fields))


async def test_scores_are_signed_and_fire_their_triggers():
    low, high = Trigger("low", "log", 0.5), Trigger("high", "log", 0.9)
    other = Trigger("other", "log", 0.5, ("elsewhere",))
    report = await run([Score(value=0.5), Score(value=0.75)], triggers=(low, high, other))
    assert {(s.scorer, s.fingerprint) for s in report.scores} == {("mine", "print")}
    assert report.fired == (low,)


async def test_all_text_is_masked_before_it_is_cut():
    padding = "x" * (NOTE_CHARS - 3)
    metadata = {"hunter2": ({"deep": {"hunter2"}}, 1)}
    leaky = Score(value=1, rationale=padding + "hunter2 etc", error="hunter2", metadata=metadata)
    (score,) = (await run([leaky])).scores
    assert (score.rationale, score.error) == (f"{padding}{MASK}…", MASK)
    assert score.metadata == {MASK: [{"deep": [MASK]}, 1]}


@pytest.mark.parametrize(
    ("outcome", "error", "rationale"),
    [
        (KeyError("quoted text"), "the scorer raised KeyError", None),
        ("hang", "the scorer gave no answer in 0.05 s", None),
        ([0.5], "the scorer raised AttributeError", None),
        (Abstain("unsure of hunter2"), None, f"unsure of {MASK}"),
    ],
)
async def test_no_verdict_is_a_null_score_with_the_reason(outcome, error, rationale):
    report = await run(outcome, triggers=(Trigger("any", "log", 0),))
    assert [(s.value, s.error, s.rationale) for s in report.scores] == [(None, error, rationale)]
    assert report.fired == ()


async def test_an_unknown_scorer_is_rebuilt_only_if_it_comes_out_the_same():
    with MockJudge() as judge:
        judges = build_context(default=judge)
        runner, configured = JobRunner([], judges), likert(judges)
        (same,) = (await runner.report(job(configured))).scores
        (changed,) = (await runner.report(job(configured, fingerprint="other"))).scores
        (unknown,) = (await runner.report(job(spec={"type": "new"}))).scores
        await runner.close()
    assert same.value == 0.75
    assert "another version" in changed.error
    assert "cannot build" in unknown.error


async def test_a_job_cannot_make_a_worker_run_code(tmp_path):
    (tmp_path / "planted.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    spec = {"type": "python", "object": f"{tmp_path}/planted.py:score"}
    (score,) = (await JobRunner([], BuildContext()).report(job(spec=spec))).scores
    assert "not in its policy" in score.error
    assert not (tmp_path / "ran").exists()
