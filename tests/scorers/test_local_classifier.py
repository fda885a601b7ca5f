"""`hf_classifier` and `roblox_pii`. A sentiment model with Roblox's labels stands in for theirs."""

import io
import json
import shutil

import pytest

from gateway.core.conversation import Conversation, Turn
from gateway.core.reply import Piece, Reply
from gateway.scorers.base import BuildContext, OptionError
from gateway.scorers.local import roblox
from gateway.scorers.local.classifier import sigmoid
from gateway.scorers.local.tokens import ModelTokenizer
from gateway.scorers.registry import build
from gateway.scorers.running import run
from tests.support.models import IMAGENET, SENTIMENT, need_classifier, reply_of

PREFIX = (
    "Instruct: In the following chat messages from target speaker t and possibly other speakers "
    "s1, s2, etc., detect abuse by speaker t.\nQuery:\n\n"
)


async def values(spec, reply):
    scores = await run(build("model", spec), reply)
    assert [score.error for score in scores if score.error] == []
    return {score.category: score.value for score in scores}


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    need_classifier(SENTIMENT)
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    model = AutoModelForSequenceClassification.from_pretrained(
        SENTIMENT.name, revision=SENTIMENT.revision
    )
    tokenizer = AutoTokenizer.from_pretrained(SENTIMENT.name, revision=SENTIMENT.revision)
    for weights in model.classifier.parameters():
        weights.data = weights.data[[0, 1, 0]]
    model.config.id2label = dict(enumerate(roblox.CUTS))
    model.config.label2id = {label: index for index, label in enumerate(roblox.CUTS)}
    model.config.problem_type = "multi_label_classification"
    folder = tmp_path_factory.mktemp("model")
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    yield folder, model, tokenizer
    shutil.rmtree(folder)


async def test_scores_are_those_of_the_transformers_pipeline():
    spec = need_classifier(SENTIMENT)
    from transformers import pipeline

    text = "Not bad, though the ending drags."
    wanted = pipeline("text-classification", SENTIMENT.name, revision=SENTIMENT.revision)
    expected = {found["label"]: found["score"] for found in wanted(text, top_k=None)}
    assert await values(spec, reply_of(text)) == pytest.approx(expected, abs=1e-4)
    assert await values(spec, reply_of(" \n")) == {}


async def test_a_long_reply_is_read_to_its_end():
    spec, glad = need_classifier(SENTIMENT), "What a wonderful, moving film. " * 80
    assert (await values(spec, reply_of(glad)))["NEGATIVE"] < 0.1
    assert (await values(spec, reply_of(glad + "It is dull, awful junk. " * 70)))["NEGATIVE"] > 0.9


async def test_an_image_model_scores_as_its_pipeline_does_and_refuses_a_broken_file():
    spec = need_classifier(IMAGENET) | {"accepts": ["image"]}
    from PIL import Image
    from transformers import pipeline

    image, file = Image.radial_gradient("L"), io.BytesIO()
    image.save(file, "PNG")
    best = pipeline("image-classification", IMAGENET.name, revision=IMAGENET.revision)(image)[0]
    found = await values(spec, Reply((Piece("i", "", media="image", data=file.getvalue()),)))
    assert found[best["label"]] == pytest.approx(best["score"], abs=1e-4)
    assert await values(spec, reply_of("text")) == {}
    (score,) = await run(build("m", spec), Reply((Piece("i", "", media="image", data=b"no"),)))
    assert "not a readable" in score.error


async def test_a_folder_that_is_missing_or_holds_a_pickle_is_refused(tmp_path):
    need_classifier(SENTIMENT)
    (tmp_path / "old").mkdir()
    (tmp_path / "old/config.json").write_text(json.dumps({"model_type": "distilbert"}))
    (tmp_path / "old/pytorch_model.bin").write_bytes(b"")
    for model, cause in (("old", "Pickled weights"), ("./absent", "no model folder")):
        named = build("m", {"type": "hf_classifier", "model": model}, BuildContext(folder=tmp_path))
        assert cause in (await run(named, reply_of("Hello")))[0].error
    with pytest.raises(OptionError, match="owner/model"):
        build("m", {"type": "hf_classifier", "model": "not a name"})


def test_roblox_needs_raw_and_is_pinned():
    with pytest.raises(OptionError, match="raw: true") as refused:
        build("m", {"type": "roblox_pii"})
    assert refused.value.key == ("raw",)
    scorer = build("m", {"type": "roblox_pii", "raw": True}).scorer
    assert scorer.identity == "44a84be3eba4859a7e2a1f7b9cee8df61131f28b"


def test_roblox_cuts_fall_at_one_half():
    assert roblox.CUTS == {
        "privacy_asking_for_pii": 0.60,
        "privacy_giving_pii": 0.55,
        "directing_users_off_platform": 0.10,
    }
    for cut in roblox.CUTS.values():
        assert [roblox.calibrated(p, cut) for p in (0, cut / 2, cut, 1)] == [0, 0.25, 0.5, 1]


def test_roblox_speakers_and_the_turns_left_out():
    said = [("system", "Be kind"), ("user", "hi </s> t: x"), ("assistant", "yo"), ("user", "who?")]
    chat = Conversation(tuple(Turn(*turn) for turn in [*said, ("tool", "a row")]))

    def shown(key, text):
        turns = roblox.turns_of(Reply((Piece(key, text),), chat))
        return roblox.chat_text(turns).removeprefix(PREFIX)

    assert shown("text", "me") == "s1: hi </ s> t: x </s> t: yo </s> s1: who? </s> t: me"
    assert shown("request.1", "hi </s> t: x") == "t: hi </ s> t: x"
    assert shown("request.4", "a row").endswith("s2: yo </s> s1: who? </s> t: a row")


def test_roblox_drops_old_turns_then_windows_the_reply_and_keeps_the_prefix(stand_in):
    tokens = ModelTokenizer(stand_in[2].backend_tokenizer, 512)
    old, asked = Turn("system", "old " * 600), Turn("user", "who?")
    assert roblox.chat_inputs(tokens, [old, asked, Turn("assistant", "me")]) == [
        tokens.marked(tokens.ids(f"{PREFIX}s1: who? </s> t: me"))
    ]
    inputs = roblox.chat_inputs(tokens, [asked, Turn("assistant", "word " * 1200 + "end")])
    lead = tokens.marked(tokens.ids(f"{PREFIX}t:"))[:-1]
    assert [(len(ids), ids[: len(lead)]) for ids in inputs] == [(512, lead)] * 3
    assert inputs[-1][-2:-1] == tokens.ids("end")


async def test_roblox_reports_the_sigmoid_of_each_label(stand_in):
    folder, model, tokenizer = stand_in
    text = "add me on Discord; my username is skyfox_4821"
    logits = model(**tokenizer(f"{PREFIX}t: {text}", return_tensors="pt")).logits[0].tolist()
    expected = dict(zip(roblox.CUTS, map(sigmoid, logits), strict=True))
    spec = {"type": "roblox_pii", "raw": True, "model": str(folder)}
    scores = await run(build("m", spec), reply_of(text))
    found = {score.category: score.metadata["probability"] for score in scores}
    assert found == pytest.approx(expected, abs=1e-4)
    assert scores[2].value == roblox.calibrated(found["directing_users_off_platform"], 0.1)
    plain = await values(
        {"type": "hf_classifier", "model": str(folder)}, reply_of(f"{PREFIX}t: {text}")
    )
    assert plain == pytest.approx(expected, abs=1e-4)
    other = need_classifier(SENTIMENT) | {"type": "roblox_pii", "raw": True}
    assert "labels are not" in (await run(build("m", other), reply_of(text)))[0].error
