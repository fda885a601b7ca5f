"""OpenAI's Node SDK through the real proxy."""

import json
import random
import shutil
import subprocess

import pytest

from tests.support import chat, fakes, responses
from tests.support.provider import Provider
from tests.support.running import ROOT, Running, environment

FOLDER = ROOT / "tests" / "node"
RNG = random.Random(17)
RULES = [{"scorer": "secrets", "action": "block"}, {"scorer": "pii", "action": "redact"}]
CASES = [
    ("All is well.", "All is well.", ("stop", "completed")),
    (f"Mail {fakes.email(RNG)}", "Mail [REDACTED:email]", ("stop", "completed")),
    (fakes.github_token(RNG), "Blocked", ("content_filter", "incomplete")),
]


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    if not shutil.which("node") or not (FOLDER / "node_modules").exists():
        pytest.skip("needs Node.js, and `npm ci --prefix tests/node`")
    with Provider() as provider:
        policy = {"upstreams": {"mock": {"url": provider.url}}, "rules": RULES, "notice": "Blocked"}
        with Running(tmp_path_factory.mktemp("gateway"), policy) as gateway:
            yield provider, gateway


@pytest.mark.parametrize(("sent", "expected", "endings"), CASES, ids=["clean", "redact", "block"])
@pytest.mark.parametrize(
    "way", ["chat", "chat_stream", "chat_helper", "responses", "responses_helper"]
)
def test_it_reads_the_reply_with_one_upstream_call(parts, way, sent, expected, endings):
    provider, gateway = parts
    if way == "chat":
        provider.reply([chat.completion(sent)])
    elif way == "responses":
        provider.reply([responses.body(responses.message(sent))])
    elif way == "responses_helper":
        provider.stream(responses.frames(responses.message(sent)))
    else:
        provider.stream([b": keep-alive\n\n", *chat.frames(chat.tokens(sent))])
    command = ["node", FOLDER / "client.mjs", f"{gateway.url}/mock/v1", way]
    result = subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stderr
    text, ending = json.loads(result.stdout)
    assert (text.partition(" (event")[0], ending in endings) == (expected, True)
    assert len(provider.requests) == 1
