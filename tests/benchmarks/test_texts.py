"""The benchmark's texts are as hard as its rows say."""

from benchmarks.texts import PROSE, Texts
from gateway.scorers.prompt_leak.digits import shape_of


def test_no_two_new_prompts_can_share_an_index():
    texts = Texts([PROSE * 50])
    assert len({shape_of(texts.new_prompt(500).encode()) for _ in range(120)}) == 120
