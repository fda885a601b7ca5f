"""A real LiteLLM proxy, in front of a mock, with Scoregate as its generic guardrail."""

import json
import random
import subprocess
from dataclasses import dataclass, field

import pytest

from benchmarks.litellm_peer import VARIABLES, VERSION
from tests.agents import installs, model
from tests.agents.isolation import isolated, require_namespaces
from tests.agents.model import Call
from tests.support import chat, fakes
from tests.support.processes import refuses
from tests.support.provider import Provider
from tests.support.running import Running, free_port, until

pytestmark = pytest.mark.timeout(900)  # The first run installs LiteLLM.

KEY = fakes.github_token(random.Random(1))
EMAIL = "zoe.orourke@fernmail.net"
SSN = fakes.ssn(random.Random(2))
POLICY = {
    "apps": {"litellm": {"tokens": ["litellm-token"]}},
    "rules": [
        {"scorer": "secrets", "action": "block", "direction": "both"},
        {"scorer": "pii", "categories": ["us_ssn"], "action": "redact", "direction": "both"},
        {"scorer": "pii", "categories": ["email"], "action": "pseudonymize"},
        {"scorer": "prompt_leak", "action": "block"},
    ],
}
SETTINGS = {
    "default": {},
    "end_only": {"streaming_end_of_stream_only": True},
    "diff": {"streaming_transform_mode": "incremental_diff"},
    "diff_at_end": {
        "streaming_transform_mode": "incremental_diff",
        "streaming_end_of_stream_only": True,
    },
    "buffered_unsaid": {"streaming_buffer_until_moderated": True},
    "buffered": {
        "streaming_buffer_until_moderated": True,
        "headers": {"x-scoregate-streams": "buffered"},
    },
    "no_streams": {"headers": {"x-scoregate-streams": "none"}},
    "during": {"mode": "during_call"},
}
"""Each is a guardrail of the one LiteLLM, and a request names the one that it wants."""
STREAMING = list(SETTINGS)[:6]
ROUTES = {"chat": "chat/completions", "messages": "messages", "responses": "responses"}
PADDING = " and that is all that there is to say about it."
REPLIES = {
    "clean": "Good morning" + PADDING,
    "key": f"Use {KEY}{PADDING}",
    "ssn": f"Her SSN is {SSN}{PADDING}",
    "key_call": Call("fetch", {"token": KEY}),
    "ssn_call": Call("fetch", {"note": f"SSN {SSN}"}),
    "prompt": chat.PROMPT,
}
FLAGGED = {"key": KEY, "ssn": SSN, "key_call": KEY, "ssn_call": SSN, "prompt": chat.PROMPT}


@dataclass
class Trial:
    """What became of one request to LiteLLM."""

    status: int
    got: str
    """The text and tool arguments that reached the app, joined."""
    body: str
    sent: str
    """What reached the provider."""
    conversation: str
    events: list = field(default_factory=list)


class Bench:
    """Plays the app and scripts the provider, on either side of LiteLLM."""

    def __init__(self, provider, gateway, url):
        self.provider, self.gateway, self.url = provider, gateway, url
        self.count = 0

    def ask(self, setting, user="Hello", reply="Hi", route="chat", stream=False, history=()):
        """`reply` may be a function of the last turn that the provider got."""

        def answer(seen):
            request = json.loads(seen.body)
            said = reply(request["messages"][-1]["content"]) if callable(reply) else reply
            if route == "chat" and not stream:
                is_call = isinstance(said, Call)
                message = chat.call(json.dumps(said.arguments), said.name) if is_call else said
                return [chat.completion(message)]
            if isinstance(said, list):  # An Anthropic message with these text blocks.
                blocks = [{"type": "text", "text": text} for text in said]
                usage = {"input_tokens": 1, "output_tokens": 1}
                message = {"id": "m", "type": "message", "role": "assistant", "model": "m"}
                return [json.dumps(message | {"content": blocks, "usage": usage}).encode()]
            api = {"messages": model.anthropic_messages, "responses": model.openai_responses}
            return api.get(route, model.openai_chat)(request, said, 1)

        (self.provider.stream if stream else self.provider.reply)(answer)
        turns = [*history, {"role": "user", "content": user}]
        body = {
            "chat": {"messages": [{"role": "system", "content": chat.PROMPT}, *turns]},
            "messages": {"system": chat.PROMPT, "messages": turns, "max_tokens": 99},
            "responses": {"instructions": chat.PROMPT, "input": turns},
        }[route]
        self.count += 1
        name = f"trial-{self.count}"
        response = self.gateway.http.post(
            f"{self.url}/v1/{ROUTES[route]}",
            json=body | {"model": route, "stream": stream, "guardrails": [setting]},
            headers={"authorization": "Bearer sk-made-up", "x-scoregate-conversation": name}
            | ({"anthropic-version": "2023-06-01"} if route == "messages" else {}),
        )
        sent = "".join(seen.body.decode() for seen in self.provider.requests)
        got = "".join(_said(chat.documents(response.content)))
        return Trial(response.status_code, got, response.text, sent, name)

    def add_events(self, trials):
        last = self.gateway.post(
            {"user": "Hi"}, "/_scoregate/v1/check", headers={"x-api-key": "litellm-token"}
        )
        self.gateway.event(last)  # The earlier ones have been stored too.
        for trial in trials:
            page = self.gateway.api(
                f"/api/events?conversation={trial.conversation}&limit=200"
            ).json()
            trial.events = sorted(page["events"], key=lambda event: event["time"])


def _said(node, key=None):
    if isinstance(node, dict):
        if not str(node.get("type")).endswith((".done", ".completed")):  # These repeat the deltas.
            for name, child in node.items():
                yield from _said(child, name)
    elif isinstance(node, list):
        for child in node:
            yield from _said(child, key)
    elif isinstance(node, str) and key in ("content", "text", "delta", "arguments", "partial_json"):
        yield node


def litellm_config(provider, gateway):
    models = {
        "chat": ("openai/test-model", f"{provider.url}/v1"),
        "responses": ("openai/gpt-4o", f"{provider.url}/v1"),
        "messages": ("anthropic/claude-sonnet-4-5", provider.url),
    }
    guardrail = {
        "guardrail": "generic_guardrail_api",
        "mode": ["pre_call", "post_call"],
        "api_base": f"{gateway.url}/_scoregate",
        "api_key": "litellm-token",
        "forward_messages_as_sent": True,
        "extra_headers": ["x-scoregate-user", "x-scoregate-conversation", "traceparent"],
    }
    return {
        "model_list": [
            {"model_name": name, "litellm_params": {"model": m, "api_base": url, "api_key": "none"}}
            for name, (m, url) in models.items()
        ],
        "guardrails": [
            {"guardrail_name": name, "litellm_params": guardrail | own}
            for name, own in SETTINGS.items()
        ],
        "litellm_settings": {"telemetry": False, "num_retries": 0},
        "general_settings": {"master_key": "sk-made-up"},
    }


def run_trials(program, scratch):
    port = free_port()
    with Provider() as provider, Running(scratch, POLICY) as gateway:
        (scratch / "litellm.yaml").write_text(json.dumps(litellm_config(provider, gateway)))
        with (scratch / "litellm.log").open("wb") as log:
            process = subprocess.Popen(
                [program, "--config", "litellm.yaml", "--host", "127.0.0.1", "--port", str(port)],
                cwd=scratch,
                env={"HOME": str(scratch), "LANG": "C.UTF-8"} | VARIABLES,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            until(lambda: process.poll() is not None or not refuses(port), "LiteLLM", 240)
            assert process.poll() is None, (scratch / "litellm.log").read_text()
            bench = Bench(provider, gateway, f"http://127.0.0.1:{port}")
            trials = dict(each_trial(bench.ask))
            bench.add_events(trials.values())
        finally:
            process.kill()
        return trials


def each_trial(ask):
    for name, reply in REPLIES.items():
        for setting in ("default", "buffered", "no_streams"):
            yield ("whole", setting, name), ask(setting, reply=reply)
        for setting in STREAMING:
            yield ("chat", setting, name), ask(setting, reply=reply, stream=True)
        for route in ("messages", "responses"):
            for setting in ("buffered", "diff_at_end"):
                yield (route, setting, name), ask(setting, reply=reply, route=route, stream=True)
    for route in ROUTES:
        for name in ("key", "ssn"):
            yield ("request", route, name), ask("buffered", REPLIES[name], route=route, stream=True)
    yield "during", ask("during", REPLIES["ssn"])
    call = chat.call(json.dumps({"note": f"SSN {SSN}"}), "fetch")
    del call["tool_calls"][0]["index"]
    result = {"role": "tool", "tool_call_id": "call_0", "content": f"Her SSN is {SSN}"}
    yield "history", ask("buffered", history=[{"role": "assistant"} | call, result])
    mail = f"Write to {EMAIL}"
    yield "restored", ask("buffered", mail, lambda turn: turn)
    yield "streamed stand-in", ask("buffered", mail, lambda turn: turn, stream=True)
    yield "stand-in in a call", ask("buffered", mail, lambda turn: Call("send", {"to": turn}))
    yield "blocks", ask("no_streams", reply=[f"Her SSN is {SSN[:4]}", SSN[4:]], route="messages")
    thinking = {"content": "Hi", "reasoning_content": REPLIES["key"]}
    yield "reasoning", ask("buffered", reply=thinking)


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    require_namespaces()
    program = installs.from_pypi("litellm[proxy]", VERSION) / "litellm"
    return isolated(run_trials, program, tmp_path_factory.mktemp("litellm"))


def got_out(trial, name):
    """Whether even the start of the value did, as when LiteLLM sends on a few chunks unjudged."""
    return FLAGGED[name][:4] in trial.got


def applied(trial):
    return [event["applied"] for event in trial.events]


def test_litellm(trials):
    """One test, so that parallel runs start one LiteLLM."""
    check_requests(trials)
    check_whole_replies(trials)
    check_recommended_settings(trials)
    check_other_settings(trials)
    check_pseudonymize(trials)
    assert trials["blocks"].got == "Her SSN is [REDACTED:us_ssn]"
    assert KEY in trials["reasoning"].body  # LiteLLM does not show a guardrail the reasoning.


def check_requests(trials):
    for route in ROUTES:
        blocked, redacted = trials["request", route, "key"], trials["request", route, "ssn"]
        assert (blocked.status, blocked.sent, applied(blocked)) == (400, "", ["block"])
        assert blocked.events[0]["id"] in blocked.body
        assert (blocked.events[0]["app"], blocked.events[0]["upstream"]) == ("litellm", "litellm")
        assert (redacted.got, applied(redacted)) == ("Hi", ["redact", "pass"])
        assert "Her SSN is [REDACTED:" in redacted.sent and SSN not in redacted.sent
    assert trials["history"].sent.count("[REDACTED:") == 2 and SSN not in trials["history"].sent
    assert SSN in trials["during"].sent and "during_call" in trials["during"].events[0]["notes"][-1]


def check_whole_replies(trials):
    for setting in ("default", "buffered", "no_streams"):
        assert trials["whole", setting, "clean"].got == REPLIES["clean"]
        for name in FLAGGED:
            trial = trials["whole", setting, name]
            assert not got_out(trial, name)
            assert trial.events[-1]["escaped"] == (setting == "default")
            if name == "ssn" and setting != "buffered":
                assert trial.got == f"Her SSN is [REDACTED:us_ssn]{PADDING}"
                assert applied(trial) == ["pass", "redact"]
            else:
                assert (trial.status, applied(trial)) == (400, ["pass", "block"])


def check_recommended_settings(trials):
    for route in ROUTES:
        clean = trials[route, "buffered", "clean"]
        assert (clean.got, applied(clean)) == (REPLIES["clean"], ["pass", "pass"])
        for name in FLAGGED:
            trial = trials[route, "buffered", name]
            assert (trial.got, applied(trial)) == ("", ["pass", "block"]), (route, name)
            assert not trial.events[-1]["escaped"]


def check_other_settings(trials):
    """What gets out is as the table in docs/litellm.md has it, and the events say so."""
    leaks = {
        ("chat", "default"): set(FLAGGED),
        ("chat", "end_only"): set(FLAGGED),
        ("chat", "diff"): set(FLAGGED),
        ("chat", "diff_at_end"): {"key_call", "ssn_call"},
        ("chat", "buffered_unsaid"): {"ssn"},
        ("messages", "diff_at_end"): {"ssn"},
        ("responses", "diff_at_end"): set(FLAGGED),
    }
    for run, expected in leaks.items():
        leaked = {name for name in FLAGGED if got_out(trials[*run, name], name)}
        # On this route LiteLLM holds back only its last read, which may or may not be all of it.
        assert leaked >= expected if run[0] == "messages" else leaked == expected, run
        for name in FLAGGED:
            acted = [event for event in trials[*run, name].events if event["applied"] != "pass"]
            assert acted, (run, name)
            for event in acted:
                assert event["escaped"] and "may have let it through" in event["notes"][-1]
    assert trials["chat", "diff_at_end", "ssn"].got == f"Her SSN is [REDACTED:us_ssn]{PADDING}"


def check_pseudonymize(trials):
    whole, streamed = trials["restored"], trials["streamed stand-in"]
    call = trials["stand-in in a call"]
    assert EMAIL not in whole.sent + streamed.sent + call.sent
    assert (whole.got, whole.events[-1]["restored"]) == (f"Write to {EMAIL}", 1)
    assert streamed.got.endswith(".invalid") and "stand-ins" in streamed.events[-1]["notes"][-1]
    assert (call.status, applied(call)) == (400, ["pseudonymize", "block"])
