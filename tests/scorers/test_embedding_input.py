import pytest

from gateway.scorers.local.encoder import encoder
from gateway.scorers.local.shaping import Shaping, head_input, sentences
from tests.support.models import ENCODER, need_encoder


@pytest.fixture
def runner():
    need_encoder()
    return encoder(ENCODER, "mean", "cpu")


async def test_sentences_are_distinct_and_neither_tiny_nor_larger_than_a_window(runner):
    tokens = (await runner.model()).tokens
    kept = ['She said "come in now."', "Is the kettle on yet?", "a line with no full stop"]
    text = f"Title\n{kept[0]} {kept[1]} {kept[1]} {kept[2]}\n{'word ' * 40}"
    assert sentences(tokens, text, 32) == [tokens.ids(sentence) for sentence in kept]


@pytest.mark.parametrize("by_sentence", [True, False])
async def test_a_sentence_is_read_without_its_neighbours_only_by_sentence(runner, by_sentence):
    last = "The ferry leaves at noon."
    alone = await head_input(runner, Shaping(), "", last, by_sentence=False)
    text = "Water the beans once a week. " * 9 + last
    read = await head_input(runner, Shaping(), "", text, by_sentence=by_sentence)
    assert ((read.windows @ alone.windows[0]).max() > 0.999) == by_sentence
