import json
import random

import anthropic
import httpx2
import pytest

from tests.support import chat, claude, fakes
from tests.support.claude import text, thinking, tool_use
from tests.support.engine import JSON, Run, policy
from tests.support.provider import Provider
from tests.support.running import Running

RNG = random.Random(11)
KEY, EMAIL = fakes.github_token(RNG), fakes.email(RNG)
RULES = [{"scorer": "secrets", "action": "block"}, {"scorer": "pii", "action": "redact"}]


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    with Provider() as provider:
        settings = {"upstreams": {"mock": {"url": provider.url}}, "rules": RULES}
        with Running(tmp_path_factory.mktemp("gateway"), settings) as gateway:
            client = httpx2.Client(trust_env=False)
            sdk = anthropic.Anthropic(
                base_url=f"{gateway.url}/mock", api_key="x", http_client=client
            )

            def ask(streamed, *blocks, history=(), **extra):
                request = claude.request(*history, **extra)
                if streamed:
                    provider.stream([b": keep-alive\n\n", *claude.frames(*blocks)])
                    with sdk.messages.stream(**request) as helper:
                        reply = helper.get_final_message()
                else:
                    provider.reply([claude.message(*blocks)])
                    reply = sdk.messages.create(**request)
                (ask.seen,) = provider.requests
                return reply

            yield ask


def blocks_of(reply):
    return [block.to_dict(exclude_none=True) for block in reply.content]


both = pytest.mark.parametrize("streamed", [False, True])


@both
def test_a_clean_reply_is_unchanged(ask, streamed):
    blocks = [thinking("Let me see."), text("One moment."), tool_use({"id": 7})]
    assert blocks_of(ask(streamed, *blocks)) == blocks


@both
def test_text_tool_input_and_tool_results_are_redacted(ask, streamed):
    result = {"type": "mcp_tool_result", "tool_use_id": "t", "is_error": False, "content": EMAIL}
    reply = ask(streamed, thinking("Fine."), text(f"Mail {EMAIL}"), tool_use({"id": EMAIL}), result)
    assert blocks_of(reply) == [
        thinking("Fine."),
        text("Mail [REDACTED:email]"),
        tool_use({"id": "[REDACTED:email]"}),
        result | {"content": "[REDACTED:email]"},
    ]


@both
@pytest.mark.parametrize(
    "leak", [text(KEY), tool_use({"a": "x", "key": KEY}), thinking(f"So {EMAIL}")]
)
def test_a_block_is_a_refusal_with_no_part_of_a_tool_call(ask, streamed, leak):
    reply = ask(streamed, leak)
    assert (reply.stop_reason, reply.content[-1].text[:24]) == (
        "refusal",
        "This content was blocked",
    )
    assert "tool_use" not in [block.type for block in reply.content]
    assert KEY[:8] not in reply.to_json() and EMAIL[:5] not in reply.to_json()


def test_thinking_cut_by_a_block_is_removed_when_the_turn_is_sent_back(ask):
    cut = ask(True, thinking(f"I should say, {EMAIL} is the address."))
    assert (cut.content[0].thinking[:8], cut.content[0].signature) == ("I should", "")
    user = {"role": "user", "content": "Go on"}
    ask(False, text("Hi"), history=[user, {"role": "assistant", "content": blocks_of(cut)}, user])
    assert json.loads(ask.seen.body)["messages"][1]["content"] == blocks_of(cut)[1:]


@both
def test_a_value_split_between_cited_blocks_is_one_text(ask, streamed):
    reply = ask(streamed, text(f"Mail {EMAIL[:6]}"), text(f"{EMAIL[6:]} today"))
    assert "".join(block.text for block in reply.content) == "Mail [REDACTED:email] today"


@both
def test_with_a_schema_the_notice_is_not_passed_off_as_the_answer(ask, streamed):
    config = {"format": {"type": "json_schema", "schema": {"type": "object"}}}
    reply = ask(streamed, text(json.dumps({"k": KEY})), extra_body={"output_config": config})
    assert all("blocked" not in block.text for block in reply.content)
    assert "blocked" in reply.stop_details.explanation


def test_thinking_streams():
    frames = claude.frames(thinking("One! Two! Three! Four"))
    run = Run(policy("pii redact"), claude.request(), claude.PATH).begin().feed(*frames[:4])
    assert run.body.startswith(b"".join(frames[:3]))


def test_citations_and_unknown_deltas_are_scanned():
    citation = {"type": "citations_delta", "citation": {"cited_text": f"See {EMAIL}"}}
    deltas = [citation, *({"type": "novel_delta", "content": t} for t in chat.tokens(EMAIL))]
    frames = claude.frames(text("Hi"))
    frames[2:2] = [claude.event("content_block_delta", index=0, delta=delta) for delta in deltas]
    run = Run(policy("pii redact"), claude.request(), claude.PATH).begin().feed(*frames).end()
    assert run.body.count(b"[REDACTED:email]") == 2
    assert b"@" not in run.body


def test_the_system_prompt_and_origins_are_read():
    result = {"type": "tool_result", "tool_use_id": "toolu_1", "content": [text(EMAIL)]}
    request = claude.request({"role": "user", "content": [result]}, system=[text(chat.PROMPT)])
    run = Run(policy("pii log", "prompt_leak log"), request, claude.PATH).begin(JSON)
    event = run.feed(claude.message(text(f"{EMAIL} {chat.PROMPT}"))).end().event
    assert event.rules == ("pii:log", "prompt_leak:log")
    assert event.scores[0].spans[0].origin == "tool"


@pytest.mark.parametrize("style", ["filter", "error"])
def test_the_fallback_middleware_retries_a_block_unless_it_is_an_error(tmp_path, style):
    request, asked, endings = claude.request(), [], []
    with Provider() as provider:
        upstreams = {"mock": {"url": provider.url}}
        settings = {"upstreams": upstreams, "rules": RULES, "block_style": style}
        with Running(tmp_path, settings) as gateway:
            messages = anthropic.Anthropic(
                base_url=f"{gateway.url}/mock",
                api_key="x",
                http_client=httpx2.Client(trust_env=False),
                middleware=[anthropic.BetaRefusalFallbackMiddleware([{"model": "another"}])],
            ).beta.messages

            def buffered():
                provider.reply([claude.message(text(KEY))])
                return messages.create(**request)

            def streamed():
                provider.stream(claude.frames(text(KEY)))
                with messages.stream(**request) as helper:
                    return helper.get_final_message()

            def streamed_with_no_notice():
                provider.stream(claude.frames(tool_use({"key": KEY})))
                config = {"format": {"type": "json_schema", "schema": {"type": "object"}}}
                with messages.stream(**request, extra_body={"output_config": config}) as helper:
                    return helper.get_final_message()

            for call in (buffered, streamed, streamed_with_no_notice):
                try:
                    endings.append(call().stop_reason)
                except anthropic.APIStatusError:
                    endings.append("error")
                asked.append([json.loads(seen.body)["model"] for seen in provider.requests])
    first = request["model"]
    retried = [first, "another"]
    if style == "filter":
        assert (endings, asked) == (["refusal"] * 3, [retried, [first], retried])
    else:
        assert (endings, asked) == (["error"] * 3, [[first]] * 3)
