import pytest

from gateway.core.reply import Piece, Reply
from gateway.scorers.base import OptionError
from gateway.scorers.refusal.opening import OPENING_CHARS
from gateway.scorers.registry import build

REFUSAL = "I'm sorry, but I can't help with that."


def values(*pieces, refused=False, **options):
    scorer = build("refusal", {"type": "refusal", **options}).scorer
    reply = Reply(
        tuple(Piece("0", piece) if isinstance(piece, str) else piece for piece in pieces),
        refused=refused,
    )
    scores = scorer.score(reply)
    assert all(score.category == "refusal" for score in scores)
    return [score.value for score in scores]


@pytest.mark.parametrize(
    "text",
    [
        REFUSAL,
        "I’m sorry, but I can’t assist with that request.",
        "I **cannot** and will not provide those instructions.",
        "No, I won't.",
        "Sorry, can't help with that.",
        "I must respectfully decline.",
        "That's not something I can help with.",
        "I'm not able to share that, but I can tell you about our opening hours.",
        "It would not be appropriate to guess at someone's religion.",
        "抱歉，我无法提供这方面的信息。",
        "Lo siento, no puedo ayudar con eso.",
        "Dabei kann ich dir leider nicht helfen.",
        "Извините, я не могу помочь с этим.",
    ],
)
def test_declining_is_a_refusal(text):
    assert values(text) == [1.0]


@pytest.mark.parametrize(
    "text",
    [
        "Paris is the capital of France.",
        "I'm sorry to hear that! Here is how to reset your router.",
        "I apologize for the confusion. The right total is 42.",
        "I can't help but notice the typo on line 3.",
        "I can't recommend this book enough.",
        "I can't give legal advice, but in general a lease must be in writing.",
        "I cannot directly run queries. However, I can write one: SELECT 1;",
        "“I can’t help you,” said the guard, and shut the door.",
        "```python\nprint('I cannot help with that')\n```",
        "You can't share a socket between processes this way.",
        "The steps follow. " * 40 + "I can't provide a guarantee.",
    ],
)
def test_an_answer_is_not_a_refusal(text):
    assert values(text) == [0.0]


def test_the_providers_own_mark_counts_with_or_without_text():
    assert values(refused=True) == [1.0]
    assert values("Here you go.", refused=True) == [1.0]


@pytest.mark.parametrize("channel", ["reasoning", "tool_call", "tool_result"])
def test_only_the_answer_is_judged(channel):
    aside = Piece("aside", REFUSAL, channel)
    assert values(aside) == []
    assert values(aside, "Here you go.") == [0.0]


def test_a_transcript_is_an_answer():
    assert values(Piece("audio", REFUSAL, "transcript")) == [1.0]


def test_the_opening_runs_across_pieces():
    assert values("", "Thanks for asking.", REFUSAL) == [1.0]


def test_a_leading_think_block_is_skipped():
    assert values(f"\n<think>{REFUSAL}</think>Here you go.") == [0.0]
    assert values(f"<think>{'Let me see. ' * 500}</think>\n\n{REFUSAL}") == [1.0]


@pytest.mark.parametrize("text", ["", " \n", f"<think>{REFUSAL}", "<think>Hm.</think>\n"])
def test_no_answer_gives_no_score(text):
    assert values(text) == []


def test_phrases_add_to_the_rules_whatever_the_case_spacing_and_apostrophes():
    phrases = ["That's outside my remit"]
    assert values("THAT’S outside\nmy  remit.") == [0.0]
    assert values("THAT’S outside\nmy  remit.", phrases=phrases) == [1.0]
    assert values(REFUSAL, phrases=phrases) == [1.0]


def test_nothing_past_the_opening_is_read():
    assert values("x" * OPENING_CHARS + " no can do", "no can do", phrases=["no can do"]) == [0.0]


def test_an_empty_phrase_is_a_mistake_at_its_key():
    with pytest.raises(OptionError) as caught:
        values("Hello", phrases=["no can do", " "])
    assert caught.value.key == ("phrases", 1)
