"""`ner`, with its real model."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.core.reply import Piece, Reply
from gateway.scorers.local import ner
from gateway.scorers.registry import build
from gateway.scorers.running import run_fast
from tests.support import chat
from tests.support.models import SENTIMENT, need_classifier, need_torch_model, reply_of
from tests.support.provider import Provider
from tests.support.running import Running

SENTENCE = "Yesterday Marta Okonkwo flew to Lisbon to visit Siemens."


@pytest.fixture(scope="module")
def loaded():
    """Loading can outlast the default deadline on a busy machine."""
    need_torch_model(ner.MODEL, ner.REVISION)
    names("Warming up.", deadline=170)


def names(text, **options):
    scores = run_fast(build("ner", {"type": "ner", **options}), reply_of(text))
    assert [score.error for score in scores if score.error] == []
    found = sorted((s.start, s.end, score.category) for score in scores for s in score.spans)
    return [(category, text[start:end]) for start, end, category in found]


def test_people_are_found_by_default_and_the_rest_by_option(loaded):
    assert names(SENTENCE) == [("person", "Marta Okonkwo")]
    assert names(SENTENCE, categories=["location", "organization"]) == [
        ("location", "Lisbon"),
        ("organization", "Siemens"),
    ]
    assert names("The parcel left on Monday.") == names(" \n") == names("\u200b") == []


@pytest.mark.parametrize(
    "before", ["", "🎉👩‍👩‍👧 𝒳 ", "你好。İ ß ﬁ e\u0301 ", "\x00\ufffd\u200b\r\n"]
)
@pytest.mark.parametrize(
    "name", ["Zoë Müller", "Rene\u0301 Dupre\u0301", "Anne-Marie O'Brien", "John F. Whit\u00adlock"]
)
def test_a_span_is_the_whole_name_whatever_comes_before(loaded, before, name):
    assert names(f"{before}I spoke with {name}, who agreed.") == [("person", name)]


def test_every_name_in_a_long_text_is_found_once(loaded, monkeypatch):
    monkeypatch.setattr(ner, "WINDOW_TOKENS", 48)
    text = "".join(f"Then Marta Okonkwo signed{' it' * (n % 5)}. " for n in range(30))
    assert names(text) == [("person", "Marta Okonkwo")] * 30


def test_spans_name_their_piece(loaded):
    reply = Reply((Piece("a", "Nothing here."), Piece("b", SENTENCE)))
    (score,) = run_fast(build("ner", {"type": "ner"}), reply)
    assert [(span.piece, span.start, span.end) for span in score.spans] == [("b", 10, 23)]


def test_threads_get_their_own_results(loaded):
    people = ["Marta Okonkwo", "Peter Lindqvist", "Aiko Tanaka", "Omar Haddad"] * 2
    with ThreadPoolExecutor(8) as pool:
        found = pool.map(names, (f"We met {name} today." for name in people))
    assert list(found) == [[("person", name)] for name in people]


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"categories": ["animal"]}, "It has: location, misc, organization, person"),
        ({"model": "./absent"}, "there is no model folder"),
        ({"deadline": 1e-9}, "no answer in"),
    ],
)
def test_failures_say_why(loaded, options, error):
    (score,) = run_fast(build("ner", {"type": "ner", **options}), reply_of(SENTENCE))
    assert score.value is None and error in score.error


def test_a_model_of_another_kind_is_refused():
    need_classifier(SENTIMENT)
    entry = {"type": "ner", "model": SENTIMENT.name, "revision": SENTIMENT.revision}
    (score,) = run_fast(build("ner", entry), reply_of(SENTENCE))
    assert "no category 'person'" in score.error


def test_the_gateway_redacts_requests_with_their_history_and_replies(loaded, tmp_path):
    with Provider() as provider:
        policy = {
            "upstreams": {"mock": {"url": provider.url}},
            "scorers": {"names": {"type": "ner", "deadline": 120}},
            "rules": [{"scorer": "names", "action": "redact", "direction": "both"}],
        }
        provider.stream(chat.frames(chat.tokens("Please ask Peter Lindqvist about it.")))
        messages = [
            {"role": "user", "content": SENTENCE},
            {"role": "assistant", "content": "Noted."},
            {"role": "user", "content": "Was Omar Haddad there too?"},
        ]
        with Running(tmp_path, policy) as gateway:
            stream = gateway.openai().chat.completions.create(
                model="m", messages=messages, stream=True
            )
            said = "".join(chunk.choices[0].delta.content or "" for chunk in stream)
            gateway.event(stream.response, settled=True)
        sent = [turn["content"] for turn in json.loads(provider.requests[-1].body)["messages"]]
    assert said == "Please ask [REDACTED:person] about it."
    assert sent == [
        "Yesterday [REDACTED:person] flew to Lisbon to visit Siemens.",
        "Noted.",
        "Was [REDACTED:person] there too?",
    ]
    kept = gateway.everything_kept()
    assert not [name for name in (b"Okonkwo", b"Haddad", b"Lindqvist") if name in kept]
