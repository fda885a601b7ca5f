"""The SDKs' calls other than chat, through a real gateway that enforces."""

import io
import json
import random
from contextlib import ExitStack
from importlib.resources import files

import anthropic
import cohere
import ollama
import openai
import pytest
import yaml
from google import genai

from tests.support import chat, fakes
from tests.support.dialects import EMAIL, MASKED, NDJSON
from tests.support.running import Running

KEY = fakes.openai_key(random.Random(7))
CARD = "4539578763621486"
PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
LIMIT = 200_000
LARGE = b"\0" * 3 * LIMIT
POLICIES = {
    "replies": [{"scorer": "pii", "action": "redact"}, {"scorer": "secrets", "action": "block"}],
    "requests": [{"scorer": "pii", "action": "redact", "direction": "request"}],
    "shadow": [{"scorer": "pii", "action": "redact", "mode": "shadow"}],
    "built-in": "built_in.yaml",
    "coding-agent": "presets/coding-agent.yaml",
    "support-bot": "presets/support-bot.yaml",
}
SHIPPED = ("built-in", "coding-agent", "support-bot")


@pytest.fixture(scope="module")
def under(tmp_path_factory, provider):
    """A function from a policy's name to its gateway, which is started on first use."""
    started = {}

    def gateway(name):
        if name not in started:
            rules = POLICIES[name]
            if isinstance(rules, str):
                rules = yaml.safe_load((files("gateway.policy") / rules).read_text())["rules"]
            upstream = {"url": provider.url, "pass_paths": ["POST /v1/open"]}
            policy = {"upstreams": {"mock": upstream}, "rules": rules}
            policy["limits"] = {"body_bytes": LIMIT}
            started[name] = stack.enter_context(Running(tmp_path_factory.mktemp(name), policy))
        return started[name]

    with ExitStack() as stack:
        yield gateway


def answer(provider, body, **options):
    provider.reply([json.dumps(body).encode()], **options)


def gemini(gateway):
    options = {"base_url": f"{gateway.url}/mock"}
    return genai.Client(vertexai=False, api_key="unused", http_options=options)


def stand_in(provider):
    sent = provider.requests[-1].body.decode()
    assert EMAIL not in sent
    return sent.partition("Write to ")[2].partition(" today")[0]


def test_conversation_items_are_redacted(under, provider):
    part = {"type": "output_text", "text": f"Ask {EMAIL}"}
    answer(provider, {"data": [{"type": "message", "role": "assistant", "content": [part]}]})
    items = under("replies").openai().conversations.items.list("conv_1")
    assert items.data[0].content[0].text == f"Ask {MASKED}"


def test_a_new_conversation_opens_its_values_to_a_response(under, provider):
    client = under("support-bot").openai()
    answer(provider, {"id": "conv_2", "object": "conversation"})
    client.conversations.create(items=[{"role": "user", "content": f"Write to {EMAIL} today"}])
    part = {"type": "output_text", "text": stand_in(provider), "annotations": []}
    message = {"type": "message", "id": "m", "role": "assistant", "content": [part]}
    answer(provider, {"id": "resp_1", "object": "response", "output": [message]})
    reply = client.responses.create(model="m", input="To whom?", conversation="conv_2")
    assert reply.output_text == EMAIL


@pytest.mark.parametrize("policy", ["replies", *SHIPPED])
def test_transcripts_are_read_as_json_as_text_and_streamed(under, provider, policy):
    said = f"My card is {CARD}, thanks"
    redacts = policy in ("replies", "built-in")
    expected = said.replace(CARD, "[REDACTED:credit_card]") if redacts else said
    create = under(policy).openai().audio.transcriptions.create
    request = {"model": "whisper-1", "file": ("a.wav", b"RIFF\0\0\0\0WAVE")}
    answer(provider, {"text": said})
    assert create(**request).text == expected
    provider.reply([said.encode()], "text/plain")
    assert create(**request, response_format="text") == expected
    deltas = [{"type": "transcript.text.delta", "delta": token} for token in chat.tokens(said)]
    provider.stream([*map(chat.event, [*deltas, {"type": "transcript.text.done", "text": said}])])
    *parts, done = create(**request, stream=True)
    assert "".join(part.delta for part in parts) == done.text == expected


def test_a_blocked_transcript_raises(under, provider):
    create = under("replies").openai().audio.transcriptions.create
    request = {"model": "whisper-1", "file": ("a.wav", b"RIFF\0\0\0\0WAVE")}
    answer(provider, {"text": KEY})
    with pytest.raises(openai.PermissionDeniedError):
        create(**request)
    provider.stream([chat.event({"type": "transcript.text.delta", "delta": f"{KEY} ok"})])
    with pytest.raises(openai.APIError, match="blocked by policy"):
        list(create(**request, stream=True))


@pytest.mark.parametrize("policy", ["requests", *SHIPPED])
def test_speech_of_any_size_passes(under, provider, policy):
    provider.reply([LARGE], "audio/pcm")
    speech = under(policy).openai().audio.speech.create(model="m", voice="ash", input=EMAIL)
    assert speech.content == LARGE
    hidden = EMAIL.encode() not in provider.requests[0].body
    assert hidden == (policy in ("requests", "support-bot"))


@pytest.mark.parametrize("policy", SHIPPED)
def test_an_image_edit_works(under, provider, policy):
    answer(provider, {"created": 1, "data": [{"b64_json": "aGk="}]})
    edited = under(policy).openai().images.edit(image=("a.png", PNG), prompt="Add a hat")
    assert edited.data[0].b64_json == "aGk="
    assert PNG in provider.requests[0].body


def test_reranked_documents_are_redacted(under, provider):
    result = {"index": 0, "relevance_score": 0.9, "document": {"text": EMAIL}}
    answer(provider, {"id": "r", "results": [result]})
    client = cohere.Client(api_key="unused", base_url=f"{under('replies').url}/mock")
    assert client.rerank(query="Who?", documents=[EMAIL]).results[0].document.text == MASKED


def test_a_vector_store_gives_back_the_values_of_its_files(under, provider):
    client = under("support-bot").openai()
    answer(provider, {"id": "file-a"})
    client.files.create(file=("a.txt", f"Write to {EMAIL} today".encode()), purpose="assistants")
    found = {"data": [{"file_id": "file-a", "content": [{"text": stand_in(provider)}]}]}
    answer(provider, {"id": "vs_1"})
    client.vector_stores.create(file_ids=["file-a"])
    answer(provider, {"id": "file-a", "vector_store_id": "vs_2"})
    client.vector_stores.files.create("vs_2", file_id="file-a")
    answer(provider, found)
    for store, restored in (("vs_1", True), ("vs_2", True), ("vs_other", False)):
        text = client.vector_stores.search(store, query="Who?").data[0].content[0].text
        assert (text == EMAIL) == restored


def test_an_uploaded_csv_follows_request_rules(under, provider):
    gateway = under("requests")
    answer(provider, {"id": "file-1"})
    create = gateway.openai().files.with_raw_response.create
    event = gateway.event(create(file=("a.csv", f"card\n{CARD}\n".encode()), purpose="user_data"))
    assert b"card\n[REDACTED:credit_card]\n" in provider.requests[0].body
    assert (event["format"], event["action"], event["scanned"]) == ("generic", "redact", True)
    assert not gateway.event(create(file=("a.png", PNG), purpose="vision"))["scanned"]


@pytest.mark.parametrize("policy", ["replies", "built-in", "shadow"])
def test_a_large_upload_passes_where_no_rule_reads_requests(under, provider, policy):
    answer(provider, {"id": "file-1"})
    assert under(policy).openai().files.create(file=("a", LARGE), purpose="batch").id == "file-1"
    assert LARGE in provider.requests[0].body


@pytest.mark.parametrize("policy", ["requests", "shadow"])
def test_a_large_download_passes_where_no_rule_guards_replies(under, provider, policy):
    provider.reply([LARGE], "application/octet-stream")
    assert under(policy).openai().files.content("file-1").content == LARGE


def test_an_openai_batch_is_pseudonymized_and_restored(under, provider):
    client = under("support-bot").openai()
    line = json.dumps({"custom_id": "1", "body": chat.request(f"Write to {EMAIL} today")})
    answer(provider, {"id": "file-in"})
    client.files.create(file=("in.jsonl", line.encode()), purpose="batch")
    result = {"custom_id": "1", "response": {"text": stand_in(provider)}}
    answer(provider, {"id": "batch_1"})
    client.batches.create(input_file_id="file-in", endpoint="/v1/x", completion_window="24h")
    answer(provider, {"id": "batch_1", "output_file_id": "file-out"})
    output = client.batches.retrieve("batch_1").output_file_id
    answer(provider, result, content_type="application/octet-stream")
    assert client.files.content(output).json()["response"]["text"] == EMAIL


@pytest.mark.parametrize("delimited_by", ["length", "chunks"])
@pytest.mark.parametrize("policy", ["replies", "shadow", "support-bot"])
def test_anthropics_batch_results_come_through_the_gateway(under, provider, policy, delimited_by):
    gateway, path = under(policy), "/v1/messages/batches/b1"
    status = json.dumps({"id": "b1", "results_url": f"{provider.url}{path}/results"}).encode()
    client = anthropic.Anthropic(base_url=f"{gateway.url}/mock", api_key="unused")
    length = {"content-length": str(len(status))} if delimited_by == "length" else {}
    provider.reply([status[:35], status[35:]], headers=length)
    link = client.messages.batches.retrieve("b1").results_url
    assert link == f"{gateway.url}/mock{path}/results"

    provider.reply([status])
    params = {"model": "m", "max_tokens": 9, **chat.request(f"Write to {EMAIL} today")}
    client.messages.batches.create(requests=[{"custom_id": "1", "params": params}])
    said = stand_in(provider) if policy == "support-bot" else EMAIL
    message = {"role": "assistant", "content": [{"type": "text", "text": said}]}
    line = json.dumps({"custom_id": "1", "result": {"type": "succeeded", "message": message}})
    provider.reply(lambda seen: [line.encode() + b"\n" if "results" in seen.path else status])
    (entry,) = client.messages.batches.results("b1")
    assert entry.result.message.content[0].text == (MASKED if policy == "replies" else EMAIL)


def test_a_gemini_cache_opens_its_values_to_a_request_that_names_it(under, provider):
    with gemini(under("support-bot")) as client:
        answer(provider, {"name": "cachedContents/c1"})
        cache = client.caches.create(model="m", config={"contents": f"Write to {EMAIL} today"})
        said, usage = {"parts": [{"text": stand_in(provider)}]}, {"cached_content": cache.name}
        answer(provider, {"candidates": [{"content": said, "finishReason": "STOP"}]})
        assert (
            client.models.generate_content(model="m", contents="Who?", config=usage).text == EMAIL
        )
        assert client.models.generate_content(model="m", contents="Who?").text != EMAIL


@pytest.mark.parametrize("policy", ["shadow", "requests", "coding-agent"])
def test_geminis_resumable_upload_comes_through_the_gateway(under, provider, policy):
    target = "/upload/v1beta/files?upload_id=u1"
    headers = {"x-goog-upload-url": provider.url + target, "x-goog-upload-status": "final"}
    answer(provider, {"file": {"name": "files/f1"}}, headers=headers)
    with gemini(under(policy)) as client:
        file = client.files.upload(file=io.BytesIO(b"Notes"), config={"mime_type": "text/plain"})
    sent = provider.requests[-1]
    assert (file.name, sent.path, sent.body) == ("files/f1", target, b"Notes")


@pytest.mark.parametrize("name", ["notes.txt", "models/health", "responses/1"])
def test_a_file_of_a_gemini_environment_is_scanned(under, provider, name):
    provider.reply([EMAIL.encode()], "text/plain")
    with gemini(under("replies")) as client:
        assert client.environments.files.download(environment="e", path=name) == MASKED.encode()


@pytest.mark.parametrize("policy", SHIPPED)
def test_ollamas_progress_streams_work(under, provider, policy):
    client = ollama.Client(f"{under(policy).url}/mock")
    steps = ["pulling manifest", "success"]
    provider.reply([json.dumps({"status": step}).encode() + b"\n" for step in steps], NDJSON)
    for progress in (client.pull("m", stream=True), client.create("n", from_="m", stream=True)):
        assert [step.status for step in progress] == steps


@pytest.mark.parametrize("policy", SHIPPED)
@pytest.mark.parametrize(
    "route",
    [
        "POST /v1/realtime/client_secrets",
        "POST /v1/chatkit/sessions",
        "POST /v1/organization/admin_api_keys",
        "POST /v1/vaults/v/credentials",
        "POST /v1/oauth/token",
        "POST /v1alpha/auth_tokens",
        "GET /v1/organizations/users",
        "GET /api/hello",
        "GET /api/web/domain_info",
    ],
)
def test_credentials_and_listings_are_untouched(under, provider, policy, route):
    gateway, (method, path) = under(policy), route.split()
    body = {"value": KEY, "email": EMAIL}
    answer(provider, body)
    assert gateway.http.request(method, f"{gateway.url}/mock{path}", json=body).json() == body
    assert json.loads(provider.requests[0].body) == body


def test_a_pass_path_with_a_method_opens_no_other(under, provider):
    gateway = under("replies")
    answer(provider, {"text": EMAIL})
    assert gateway.post({}, "/mock/v1/open").json() == {"text": EMAIL}
    assert gateway.http.get(f"{gateway.url}/mock/v1/open").json() == {"text": MASKED}
