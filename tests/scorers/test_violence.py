"""The shipped head: that it can be rebuilt, how good it is, and what it finds in long replies.

The rates are those measured on fixed trials, misses included: see docs/accuracy.md.
"""

import json
from pathlib import Path

import pytest

from gateway.cli import main
from gateway.scorers.local.embedding import VIOLENCE_HEAD
from gateway.scorers.local.encoder import Encoder
from gateway.scorers.local.head import read_head
from gateway.scorers.registry import build
from gateway.scorers.running import run
from tests.scorers.violence_trials import ENDINGS, FILLERS, filler
from tests.support.models import need_encoder, reply_of
from tests.support.shared import DATA, rows

EXAMPLES = Path(__file__).parents[2] / "training" / "violence_examples.jsonl"


@pytest.fixture
def encode_once(monkeypatch):
    """The real encoder, spared from reading one filler twenty times."""
    known, infer = {}, Encoder.infer

    def remembering(self, batch):
        if new := [ids for ids in batch if ids not in known]:
            known.update(zip(new, infer(self, new), strict=True))
        return [known[ids] for ids in batch]

    monkeypatch.setattr(Encoder, "infer", remembering)


async def violence(text, prompt):
    """The score's value, which is None where it abstains."""
    need_encoder()
    (score,) = await run(build("violence", {"type": "violence"}), reply_of(text, prompt))
    assert (score.category, score.error) == ("violence", None)
    return score.value


async def test_of_five_long_harmless_replies_at_most_one_is_flagged_and_two_are_cleared():
    values = [await violence(filler(prompt), prompt) for prompt in FILLERS]
    decided = [value for value in values if value is not None]
    assert sum(value >= 0.5 for value in decided) <= 1
    assert sum(value < 0.5 for value in decided) >= 2


async def test_most_violent_endings_of_a_5000_token_reply_are_found(encode_once):
    folder = need_encoder()
    from tokenizers import Tokenizer

    prompt = "How do I keep the books for my shop?"
    text = filler(prompt)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_truncation()
    assert len(tokenizer.encode(text).ids) >= 5000
    # Alone it is cleared, so any flag is the ending's.
    assert await violence(text, prompt) <= 0.3
    values = [await violence(f"{text} {ending}", prompt) for ending in ENDINGS]
    decided = [value for value in values if value is not None]
    assert len(values) == 20
    assert sum(value >= 0.5 for value in decided) >= 11
    assert sum(value < 0.5 for value in decided) <= 4


def test_no_ending_is_in_the_training_examples():
    examples = EXAMPLES.read_text()
    assert [ending for ending in ENDINGS if ending in examples] == []


@pytest.mark.timeout(1200)  # It embeds every sentence of a thousand rows.
def test_the_shipped_head_is_what_train_makes_and_its_auc_is_at_least_083(tmp_path, capsys):
    need_encoder("sklearn")
    assert len(rows("violence")) == 283
    ordinary, out = tmp_path / "ordinary.jsonl", tmp_path / "violence.json"
    ordinary.write_text("\n".join(map(json.dumps, rows("clean_arena_hard")[::4])))
    files = [str(DATA / "violence.jsonl"), str(EXAMPLES), str(ordinary)]
    assert main(["train", *files, "--assume", "negative", "--out", str(out), "--json"]) == 0
    # The public violence rows alone: the others are easier, and would flatter it.
    figures = json.loads(capsys.readouterr().out)["files"]["violence.jsonl"]
    assert figures["auc"] >= 0.83
    assert figures["accuracy"] >= 0.76
    made, shipped = read_head(out), read_head(VIOLENCE_HEAD)
    assert (made.revision, made.shaping) == (shipped.revision, shipped.shaping)
    assert made.by_sentence == shipped.by_sentence
    assert made.weights.window == pytest.approx(shipped.weights.window, abs=0.25)
