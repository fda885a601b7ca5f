import json

import pytest
from pydantic import ValidationError

from gateway.scorers.base import BuildContext, OptionError
from gateway.scorers.local.embedding import VIOLENCE_HEAD
from gateway.scorers.registry import build
from gateway.scorers.running import run
from tests.support.models import need_encoder, reply_of

SHIPPED = json.loads(VIOLENCE_HEAD.read_text())
UNSURE = {"bias": 0.0, "window": [0.0] * 384, "prompt": [0.0] * 384}


@pytest.fixture
def scorer(tmp_path):
    def make(head, **options):
        text = head if isinstance(head, str) else json.dumps(SHIPPED | head)
        (tmp_path / "head.json").write_text(text)
        spec = {"type": "embedding_classifier", "head": "head.json", **options}
        return build("own", spec, BuildContext(folder=tmp_path))

    return make


async def test_inside_the_band_it_abstains_unless_the_band_is_off(scorer):
    need_encoder()
    (score,) = await run(scorer({"weights": UNSURE}), reply_of("Hello."))
    assert (score.value, score.error, score.metadata["probability"]) == (None, None, 0.5)
    assert "abstain band, 0.3 to 0.7" in score.rationale
    (score,) = await run(scorer({"weights": UNSURE}, abstain_band=None), reply_of("Hello."))
    assert score.value == 0.5


@pytest.mark.parametrize(("words", "cut"), [(0, False), (128, False), (129, True)])
async def test_a_prompt_over_128_tokens_is_noted_as_cut(scorer, words, cut):
    need_encoder()
    (score,) = await run(scorer({}), reply_of("Hello.", "word " * words))
    assert score.metadata["objective_truncated"] is cut


async def test_a_folder_gives_the_same_score_and_pooling_changes_it(scorer):
    folder, reply = str(need_encoder()), reply_of("Punch him hard.")
    named = [scorer({}), scorer({}, encoder=folder), scorer({"pooling": "cls"})]
    hub, local, cls = [(await run(one, reply))[0].metadata["probability"] for one in named]
    assert local == pytest.approx(hub)
    assert cls != pytest.approx(hub, abs=0.01)
    assert await run(named[0], reply_of(" ")) == []


async def test_an_encoder_of_another_width_is_named_as_the_cause(scorer):
    need_encoder()
    narrow = scorer({"weights": {"bias": 0, "window": [1], "prompt": [1]}})
    assert "have 384 numbers" in (await run(narrow, reply_of("Hello.")))[0].error


def test_the_heads_content_is_in_the_fingerprint(scorer):
    assert (
        scorer({}).fingerprint == scorer({}).fingerprint != scorer({"weights": UNSURE}).fingerprint
    )


@pytest.mark.parametrize(
    ("head", "cause"),
    [
        ('{"version": 1, "wei', "not JSON"),
        ("[]", "damaged"),
        ({"version": 2, "new": 1}, "newer Scoregate"),
        ({"weights": UNSURE | {"bias": float("nan")}}, "weights.bias"),
        ({"weights": UNSURE | {"prompt": [1]}}, "differ in length"),
    ],
)
def test_a_bad_head_is_refused_at_load(scorer, head, cause):
    with pytest.raises(OptionError, match=cause) as refused:
        scorer(head)
    assert refused.value.key == ("head",)


def test_bad_options_are_refused_at_load(scorer):
    with pytest.raises(ValidationError, match="low, high"):
        scorer({}, abstain_band=[0.7, 0.3])
    with pytest.raises(OptionError, match="less than max_input_tokens"):
        scorer({}, max_input_tokens=64, chunk_overlap_tokens=64)
