"""Legacy completions through the engine."""

import json
import random

import pytest

from tests.support import chat, fakes
from tests.support.engine import JSON, SSE, Run, policy
from tests.support.oddities import crashed, variants

EMAIL = fakes.email(random.Random(3))
TEXT = f"Mail {EMAIL} now"
REDACT, PATH = policy("pii redact"), "/v1/completions"
ASK = {"model": "test-model", "prompt": "Hello"}


def reply(text, finish=None):
    tokens = chat.tokens(text)
    logprobs = {"tokens": tokens, "top_logprobs": [{token: -0.1} for token in tokens]}
    choice = {"index": 0, "text": text, "logprobs": logprobs, "finish_reason": finish}
    return chat.ENVELOPE | {"object": "text_completion", "choices": [choice]}


def frames(text):
    return [*map(chat.event, [*map(reply, chat.tokens(text)), reply("", "stop")]), chat.DONE]


def choices(run):
    return [choice for document in chat.documents(run.body) for choice in document["choices"]]


def buffered(rules, document, request=ASK):
    return Run(rules, request, PATH).begin(JSON).feed(json.dumps(document).encode()).end()


def test_streamed_equals_buffered_and_logprobs_go():
    streamed = Run(REDACT, ASK, PATH).begin(SSE).feed(*frames(TEXT)).end()
    for run in (streamed, buffered(REDACT, reply(TEXT, "stop"))):
        assert "".join(choice["text"] for choice in choices(run)) == "Mail [REDACTED:email] now"
        assert not any(token.encode() in run.body for token in chat.tokens(TEXT)[2:5])


def test_a_value_among_the_alternatives_is_removed():
    document = reply("Hello", "stop")
    document["choices"][0]["logprobs"]["top_logprobs"] = [{EMAIL: -9}]
    assert choices(buffered(REDACT, document))[0]["logprobs"] is None


def test_a_block_ends_a_choice_for_each_prompt():
    run = Run(policy("pii block"), ASK | {"prompt": ["a", "b"], "n": 2}, PATH).begin(SSE)
    ended = [c["index"] for c in choices(run.feed(*frames(TEXT)).end()) if c["finish_reason"]]
    assert ended == [0, 1, 2, 3]


def test_the_prompt_is_the_users():
    run = buffered(REDACT, reply(TEXT), ASK | {"prompt": [EMAIL]})
    assert {span.origin for score in run.event.scores for span in score.spans} == {"user"}


def test_a_request_rule_reads_prompt_and_suffix():
    rules = policy({"scorer": "pii", "action": "redact", "direction": "request"})
    sent = json.loads(Run(rules, ASK | {"prompt": [EMAIL], "suffix": EMAIL}, PATH).forwarded)
    assert (sent["prompt"], sent["suffix"]) == (["[REDACTED:email]"], "[REDACTED:email]")


@pytest.mark.parametrize("prompt", [[1, 2], [[1], [2]]])
def test_token_ids_fail_closed_under_a_request_rule_only(prompt):
    rules = policy({"scorer": "pii", "action": "redact", "direction": "request"})
    assert Run(rules, ASK | {"prompt": prompt}, PATH).head.status == 403
    assert Run(REDACT, ASK | {"prompt": prompt}, PATH).forwarded


def test_odd_shapes_are_scanned_or_refused():
    for document in variants(reply(TEXT)):
        run = buffered(REDACT, document)
        assert not crashed(run.event)
        assert EMAIL.encode() not in run.body
