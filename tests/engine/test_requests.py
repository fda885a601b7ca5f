"""Rules on what the app sends."""

import gzip
import json
import random
from urllib.parse import unquote

import pytest

from gateway.core.state import SharedState
from tests.support import chat, claude, fakes, shared
from tests.support.engine import JSON, Run, policy

RNG = random.Random(13)
KEY, EMAIL = fakes.openai_key(RNG), fakes.email(RNG)


def rule(scorer, action, **rest):
    return {"scorer": scorer, "action": action, "direction": "request"} | rest


def turns(*said):
    return {"messages": [{"role": role, "content": content} for role, content in said]}


def finish(run):
    return run.begin(JSON).feed(chat.completion("Done")).end().event


def test_a_clean_request_is_forwarded_byte_for_byte():
    body = gzip.compress(b'{ "messages": [{"role": "user", "content": "Hi"}] }')
    assert Run(policy(rule("secrets", "block")), body, encoding="gzip").forwarded == body


def test_a_blocked_request_never_reaches_the_upstream():
    run = Run(policy(rule("secrets", "block")), chat.request(f"Use {KEY}"))
    assert (run.forwarded, run.head.status, run.event.action) == (None, 403, "block")
    assert run.event.id in json.loads(run.body)["error"]["message"]
    assert [(score.category, score.direction) for score in run.event.scores] == [
        ("openai", "request")
    ]
    assert KEY not in repr(run.event)


def test_every_text_in_a_request_is_redacted_but_a_tool_servers_credentials_are_not():
    tools = [{"function": {"description": f"Try {KEY}"}}, {"headers": {"x-key": KEY}}]
    request = chat.request([{"type": "text", "text": f"Use {KEY}"}], system=KEY, tools=tools)
    run = Run(policy(rule("secrets", "redact")), request)
    expected = json.dumps(request).replace(KEY, "[REDACTED:openai]", 3)
    assert json.loads(run.forwarded) == json.loads(expected)
    assert finish(run).rules == ("secrets:redact",)


@pytest.mark.parametrize("action", ["redact", "block"])
def test_an_old_hit_is_masked_and_fires_only_at_first_sight(action):
    request = turns(("user", "env?"), ("tool", f"KEY={KEY}"), ("assistant", "Ok"), ("user", "Next"))
    state = SharedState()
    for rules, value in (((f"secrets:{action}",), 0.95), ((), 0)):
        run = Run(policy(rule("secrets", action)), request, state=state)
        assert json.loads(run.forwarded)["messages"][1]["content"] == "KEY=[REDACTED:openai]"
        event = finish(run)
        assert (event.action, event.rules, event.scores[0].value) == ("redact", rules, value)


@pytest.mark.parametrize(
    "settings", [policy(rule("secrets", "log")), policy(rule("secrets", "block"), mode="shadow")]
)
def test_without_a_guard_a_request_is_scored_and_unchanged(settings):
    request = turns(("user", KEY), ("assistant", "Ok"), ("user", f"Again {KEY}"))
    finish(Run(settings, turns(("user", KEY)), state=(state := SharedState())))
    run = Run(settings, request, state=state)
    assert json.loads(run.forwarded) == request
    assert len(finish(run).scores[0].spans) == 1


def test_a_twenty_turn_tool_loop_keeps_its_signed_thinking_and_a_stable_history():
    settings = policy(rule("secrets", "redact"), rule("pii", "redact", ignore_origins=["user"]))
    history, before = [{"role": "user", "content": f"I am {EMAIL}"}], []
    for turn in range(20):
        key = fakes.github_token(RNG)
        thought = claude.thinking(f"Step {turn}: a key looks like {KEY}", f"signature-{turn}")
        result = {"type": "tool_result", "tool_use_id": f"t{turn}", "content": f"{key} {EMAIL}"}
        history += [
            {"role": "assistant", "content": [thought, claude.tool_use({}, call_id=f"t{turn}")]},
            {"role": "user", "content": [result]},
        ]
        forwarded = Run(settings, claude.request(*history), claude.PATH).forwarded
        seen = json.loads(forwarded)["messages"]
        assert b"ghp_" not in forwarded and key.encode() not in forwarded
        assert seen[: len(before)] == before
        assert (seen[0], seen[-2]) == (history[0], history[-2])
        assert seen[-1]["content"][0]["content"] == "[REDACTED:github] [REDACTED:email]"
        before = seen


def test_a_rule_on_one_tools_results():
    calls = [{"id": name, "function": {"name": name, "arguments": "{}"}} for name in ("crm", "web")]
    results = [{"role": "tool", "tool_call_id": name, "content": EMAIL} for name in ("crm", "web")]
    request = {"messages": [{"role": "assistant", "tool_calls": calls}, *results]}
    sent = json.loads(Run(policy(rule("pii", "redact", tools=["crm"])), request).forwarded)
    assert [message["content"] for message in sent["messages"][1:]] == ["[REDACTED:email]", EMAIL]


@pytest.mark.parametrize("later", [(), (("assistant", "Ok"), ("user", "Next"))])
def test_a_signed_request_is_blocked_instead_of_edited(later):
    run = Run(policy(rule("secrets", "redact")), turns(("user", KEY), *later), signed=True)
    assert (run.forwarded, run.head.status) == (None, 403)
    assert "signed" in run.event.notes[0]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/embeddings", {"input": ["fine", KEY]}),
        ("/api/embed", {"input": KEY}),
        ("/v1beta/models/m:embedContent", {"content": {"parts": [{"text": KEY}]}}),
        ("/v1beta/models/m:countTokens", {"contents": [{"parts": [{"text": KEY}]}]}),
        ("/v1/messages/count_tokens", turns(("user", KEY))),
        ("/v1/responses/input_tokens", {"input": KEY}),
        ("/v1/responses/compact", {"input": [{"role": "user", "content": KEY}]}),
    ],
)
def test_token_counting_embedding_and_compaction_requests_are_read(path, body):
    run = Run(policy(rule("secrets", "redact")), body, path)
    assert json.loads(run.forwarded) == json.loads(
        json.dumps(body).replace(KEY, "[REDACTED:openai]")
    )
    assert run.begin(JSON).feed(b'{"n": 1}').end().body == b'{"n": 1}'


@pytest.mark.parametrize(("body", "status"), [({"input": [[1, 2]]}, 403), (b"input=x", 400)])
def test_a_request_that_a_guard_cannot_read_is_refused(body, status):
    run = Run(policy(rule("secrets", "redact")), body, "/v1/embeddings")
    assert (run.forwarded, run.head.status, run.event.scanned) == (None, status, False)


def test_a_request_rule_alone_leaves_the_reply_alone_and_both_covers_it():
    for direction, expected in (("request", KEY), ("both", "[REDACTED:openai]")):
        run = Run(policy(rule("secrets", "redact", direction=direction)), chat.request(KEY))
        assert KEY.encode() not in run.forwarded
        assert run.begin(JSON).feed(chat.completion(KEY)).end().fields["content"] == expected


@pytest.mark.parametrize(
    ("selector", "blocked"),
    [
        ({"apps": ["a"]}, {("a", "gpt-x"), ("a", "other")}),
        ({"except_apps": ["a"], "models": ["GPT-*"]}, {("b", "gpt-x"), (None, "gpt-x")}),
    ],
)
def test_rules_select_by_app_and_model(selector, blocked):
    apps = {"a": {"tokens": ["1"]}, "b": {"tokens": ["2"]}}
    settings = policy(rule("secrets", "block", **selector), apps=apps)
    pairs = [(app, model) for app in ("a", "b", None) for model in ("gpt-x", "other")]
    runs = {pair: Run(settings, chat.request(KEY, model=pair[1]), app=pair[0]) for pair in pairs}
    assert {pair for pair, run in runs.items() if run.forwarded is None} == blocked


def test_recorded_requests_pass_a_guard_unchanged_unless_they_are_token_ids():
    settings = policy(rule("secrets", "block", categories=["shopify"]))
    for row in shared.rows("traffic"):
        body = json.dumps(row["request"]).encode()
        run = Run(settings, body, unquote(row["path"].partition("?")[0]))
        assert run.forwarded == body or "token ids" in run.event.unscanned_reason, row["id"]
