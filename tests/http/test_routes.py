"""The route table, against the installed SDKs and the docs."""

import json
import re
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from gateway.cli import main
from gateway.http.links import LinkRewriter
from gateway.http.request import Request
from gateway.http.routing import route
from gateway.wire.formats.routes import Treatment, treatment_of
from tests.support.engine import policy
from tests.support.sdk_routes import SDKS, routes_of

GUARDED = policy("secrets block")
AUDIO, VIDEO = "realtime audio", "generated video"
REFUSED = {
    "POST /v1/realtime/calls": AUDIO,
    "POST /v1/realtime/calls/x/accept": AUDIO,
    "POST /v1/live/sessions": AUDIO,
    "POST /v1/live/sessions/x/accept": AUDIO,
    "POST /v1/live/sessions/x/fork": AUDIO,
    "GET /v1/live/sessions/x/content": AUDIO,
    "POST /model/x/invoke-with-bidirectional-stream": AUDIO,
    "POST /v1/videos": VIDEO,
    "POST /v1/videos/edits": VIDEO,
    "POST /v1/videos/extensions": VIDEO,
    "POST /v1/videos/x/remix": VIDEO,
    "GET /v1/videos/x/content": VIDEO,
    "POST /v1beta/models/x:predictLongRunning": VIDEO,
    "POST /async-invoke": f"{VIDEO}, written to S3",
}
NO_MODEL_TEXT = {
    "a deletion": "DELETE:*",
    "administration": "*/v1/organization* */v1/projects/*roles* */v1/user_profiles* */webhook*",
    "credentials": "*/client_secrets */realtime/*sessions */chatkit/sessions* */auth_tokens "
    "*/vaults* */credentials* */tunnels* */connectors* */check-api-key */environments/x/work*",
    "a catalogue": "GET:*/models GET:*/models/x */api/tags */api/ps */api/show",
    "the management of models": "*/api/pull */api/push */api/copy */api/create */api/blobs/x",
    "details of what was uploaded": "*/files GET:*/files/x */uploads* */vector_stores "
    "GET:*/vector_stores/x POST:*/file_batches */skills* POST:*/datasets POST:*/cachedContents "
    "*FileSearchStore *:importFile",
    "a batch's status": "*/v[12]/*batches */v[12]/*batches/x */v[12]/*batches/x?cancel "
    "*:batchGenerateContent *:asyncBatchEmbedContent",
    "numbers": "*/embed */embeddings *EmbedContents */moderations *okens *tokenize",
    "the app's own words, spoken": "POST:/v1/audio/speech POST:/v1/audio/voice*s",
    "the end of a call": "*/hangup */reject",
}
"""Why a reply needs no event, with patterns for METHOD:path."""


def head_of(call, host="api.openai.com", rules=GUARDED):
    method, path = call.split()
    headers = {"upgrade": "websocket"} if method == "WS" else {}
    request = Request("GET" if method == "WS" else method, host, 443, path, headers)
    found = route(request, False, rules)
    assert found.foreign_host is None
    return found.head


@pytest.mark.parametrize(
    ("sdk", "at_least"), list(zip(SDKS, (400, 300, 90, 40, 12, 10), strict=True))
)
def test_each_route_of_an_sdk_is_read_or_has_a_reason_not_to_be(sdk, at_least):
    heads = {call: head_of(call) for call in routes_of(sdk)}
    assert len(heads) >= at_least, "the SDK's source is no longer understood"
    refused = {call for call, head in heads.items() if head and head.api is None}
    assert refused == REFUSED.keys() & heads.keys()
    patterns = " ".join(NO_MODEL_TEXT.values()).split()
    unread = (call.replace(" ", ":") for call, head in heads.items() if not head)
    assert [call for call in unread if not any(fnmatchcase(call, p) for p in patterns)] == []


def test_every_listed_refusal_is_a_route_of_some_sdk():
    assert REFUSED.keys() <= set().union(*map(routes_of, SDKS))


def test_the_table_in_the_docs_is_true():
    page = (Path(__file__).parents[2] / "docs" / "routes.md").read_text()
    table = page.partition("| Routes | Examples | Treatment |\n")[2].partition("\n\n")[0]
    rows = [row.strip("| ").split(" | ") for row in table.splitlines()[1:]]
    assert {Treatment(said) for _, _, said in rows} == set(Treatment)
    for _, examples, said in rows:
        calls = re.findall("`([^`]+)`", examples)
        assert calls
        for call in calls:
            if call.startswith("WS "):
                assert (head_of(call).api is None) == (Treatment(said) is Treatment.REFUSED), call
            else:
                assert treatment_of(*call.split()) is Treatment(said), call


@pytest.mark.parametrize(
    ("host", "read", "passed"),
    [
        ("chatgpt.com", "POST /backend-api/codex/responses", "GET /backend-api/wham/usage"),
        ("chatgpt.com", "POST /backend-api/codex/memories/x", "WS /ws/notices"),
        ("api.business.githubcopilot.com", "POST /chat/completions", "POST /mcp"),
        (
            "cloudcode-pa.googleapis.com",
            "POST /v1internal:streamGenerateContent",
            "POST /v1internal:onboardUser",
        ),
        ("ollama.com", "POST /api/chat", "GET /v2/library/m/blobs/sha256:0"),
        ("aws-external-anthropic.us-east-1.api.aws", "POST /v1/messages", "GET /v1/models"),
        ("claude.googleapis.com", "POST /v1/messages", "GET /v1/models"),
        ("bedrock-runtime.us-east-1.api.aws", "POST /model/m/converse", "GET /"),
        ("bedrock-runtime.cn-north-1.amazonaws.com.cn", "POST /model/m/invoke", "GET /"),
    ],
)
def test_further_hosts_have_only_their_model_routes_read(host, read, passed):
    assert head_of(read, host).api
    assert head_of(passed, host) is None


def test_an_upstream_of_the_policys_own_is_read_in_full_whatever_its_name():
    rules = policy("secrets block", upstreams={"copilot": {"url": "https://llm.test"}})
    assert head_of("POST /v1/novel", "llm.test", rules).api.name == "generic"


@pytest.mark.parametrize(
    ("entry", "passed"),
    [("/v1/x", "GET POST WS"), ("POST /v1/x", "POST"), ("ws  /v1/*", "WS"), ("GET *", "GET")],
)
def test_a_pass_path_covers_its_method(entry, passed):
    rules = policy("secrets block", upstreams={"openai": {"pass_paths": entry}})
    unread = [m for m in ("GET", "POST", "WS") if head_of(f"{m} /v1/x", rules=rules) is None]
    assert unread == passed.split()


@pytest.mark.parametrize(
    ("entry", "status", "said"),
    [
        ("/v1/responses", 0, "such as POST /v1/responses"),
        ("/v1/files/*", 0, "such as GET /v1/files/x/content."),
        ("POST /v1/private/*", 0, "such as POST /v1/private/x."),
        ("v1/files", 0, "it matches nothing"),
        ("POST /openai/v1/videos", 0, "Did you mean POST /v1/videos?"),
        ("WS /v1/realtime", 0, None),
        ("/v1/realtime/calls", 0, None),
        ("/v1/models", 0, None),
        ("FETCH /v1/x", 1, "or with one of GET, POST"),
        ("POST", 1, "should have a path after its method"),
        ("POST v1/x", 1, "should have a path after its method"),
    ],
)
def test_check_says_what_is_wrong_with_a_pass_path(tmp_path, capsys, entry, status, said):
    file = tmp_path / "policy.yaml"
    file.write_text(json.dumps({"upstreams": {"openai": {"pass_paths": [entry]}}, "rules": []}))
    assert bool(main(["check", str(file)])) == status
    output = "".join(capsys.readouterr())
    assert said in output if said else "Warning" not in output


def test_a_link_is_rewritten_wherever_its_bytes_are_cut():
    batches = [{"results_url": url} for url in ("https://api.anthropic.com/r", "https://x.test/r")]
    body = json.dumps({"data": [*batches, {"results_url": None}]}).encode() + b"\n"
    for cut in range(len(body)):
        links = LinkRewriter("http://gateway", GUARDED.upstreams)
        sent = links.feed(body[:cut]) + links.feed(body[cut:])
        assert sent == body.replace(b"https://api.anthropic.com", b"http://gateway/anthropic")
