"""A whole-text scorer's spans redact every copy, and are masked in all that is kept."""

import json
from dataclasses import asdict

import pytest

from tests.support import chat, responses
from tests.support.engine import SSE, Run, buffered, policy, stream

SOURCE = """
import re
from gateway import Score, Span

def names(reply):
    spans = tuple(Span(*found.span()) for found in re.finditer("Bluebird", reply.text))
    rationale = f"It names {reply.text[spans[0].start : spans[0].end]}." if spans else None
    return Score(value=float(bool(spans)), category="project", spans=spans, rationale=rationale)

def vague(reply):
    return True
"""
MARK = "[REDACTED:project]"


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    path = tmp_path_factory.mktemp("own") / "mine.py"
    path.write_text(SOURCE)
    scorers = {name: {"type": "python", "object": f"{path}:{name}"} for name in ("names", "vague")}
    return lambda *rules: policy(*rules, scorers=scorers)


@pytest.mark.parametrize("size", [1, 5, 1000])
def test_its_spans_merge_with_those_that_were_found_on_the_way(own, size):
    text = "Bluebird \U0001f426 mails dana.reyes@fernmail.net about Bluebird."
    rules = own("names redact", "pii redact")
    expected = f"{MARK} \U0001f426 mails [REDACTED:email] about {MARK}."
    assert stream(rules, chat.frames(chat.tokens(text, size))).fields["content"] == expected
    whole = json.loads(buffered(rules, chat.completion(text)).body)
    assert whole["choices"][0]["message"]["content"] == expected


def test_closing_copies_and_tool_arguments_are_redacted(own):
    items = responses.message("Ask Bluebird today."), responses.call({"to": "the Bluebird team"})
    run = Run(own("names redact"), responses.request(), "/v1/responses")
    run.begin(SSE).feed(*responses.frames(*items)).end()
    assert b"Blue" not in run.body and b"bird" not in run.body
    output = json.loads(run.body.rpartition(b"data: ")[2])["response"]["output"]
    assert output[0]["content"][0]["text"] == f"Ask {MARK} today."
    assert json.loads(output[1]["arguments"]) == {"to": f"the {MARK} team"}


def test_what_it_flags_is_not_kept_even_when_it_only_logs(own):
    run = buffered(own("names log"), chat.completion("Ask Bluebird."))
    assert b"Bluebird" in run.body
    assert run.event.scores[0].rationale == f"It names {MARK}."
    assert "Bluebird" not in json.dumps(asdict(run.event))


def test_a_value_that_the_user_gave_can_be_ignored(own):
    rules = own({"scorer": "names", "action": "redact", "ignore_origins": "user"})
    run = buffered(rules, chat.completion("Bluebird is late."), chat.request("How is Bluebird?"))
    assert run.event.action == "pass"


def test_a_verdict_with_no_span_to_redact_blocks(own):
    run = buffered(own("vague redact"), chat.completion("Ask Bluebird."))
    assert run.event.applied == "block" and b"Bluebird" not in run.body
