"""The official SDK through the real proxy, embedded and under stock mitmdump."""

import json
import random
import threading
import zlib

import httpx2
import openai
import pytest

from tests.support import chat, fakes
from tests.support.compressors import COMPRESSORS
from tests.support.provider import CUT, STALL
from tests.support.running import Running, until

RNG = random.Random(5)
KEY, EMAIL = fakes.openai_key(RNG), fakes.email(RNG)
ASK = chat.request()


def text_of(chunks):
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)


def test_a_buffered_reply_is_redacted_and_recorded(gateway, provider):
    provider.reply([chat.completion(f"Mail {EMAIL}")], headers={"x-request-id": "r1"})
    raw = gateway.openai().chat.completions.with_raw_response.create(**ASK)
    assert raw.parse().choices[0].message.content == "Mail [REDACTED:email]"
    assert (raw.headers["x-scoregate-action"], raw.headers["x-request-id"]) == ("redact", "r1")
    (seen,) = provider.requests
    assert (seen.path, seen.headers["authorization"]) == ("/v1/chat/completions", "Bearer unused")
    assert seen.headers["host"] == f"127.0.0.1:{provider.port}"
    event = gateway.event(raw)
    assert (event["action"], event["enforced"], event["upstream"]) == ("redact", True, "mock")
    assert event["excerpt"] == "Mail [REDACTED:email]"
    assert until(lambda: gateway.output.count(event["id"]), "the log line") == 1


def test_the_forward_proxy_shares_the_port(gateway, provider):
    provider.stream(chat.frames(chat.tokens(f"Mail {EMAIL} now")))
    client = httpx2.Client(proxy=gateway.url, trust_env=False)
    sdk = openai.OpenAI(base_url=f"{provider.url}/v1", api_key="unused", http_client=client)
    assert text_of(sdk.chat.completions.create(**ASK, stream=True)) == "Mail [REDACTED:email] now"


def test_text_arrives_while_the_upstream_is_still_sending(gateway, provider):
    frames, go_on = chat.frames(["One, ", "two! ", "three."]), threading.Event()
    provider.stream([*frames[:3], go_on, *frames[3:]])
    chunks = gateway.openai(timeout=10).chat.completions.create(**ASK, stream=True)
    assert text_of([next(chunks), next(chunks)]) == "One, "
    go_on.set()
    assert text_of(chunks) == "two! three."


def test_a_block_ends_the_stream_at_once_and_cancels_the_upstream(gateway, provider):
    burst = b"".join(chat.frames(["Sure! ", *chat.tokens(KEY), *[" and more"] * 50])[:-2])
    provider.stream([burst, STALL])
    sdk = gateway.openai(timeout=10)
    chunks = list(sdk.chat.completions.create(**ASK, stream=True))
    assert text_of(chunks).startswith("Sure! \n\nThis content was blocked")
    assert chunks[-1].choices[0].finish_reason == "content_filter"
    (seen,) = provider.requests
    assert seen.hung_up.wait(10)
    provider.reply([chat.completion("Still here")])
    assert sdk.chat.completions.create(**ASK).choices[0].message.content == "Still here"
    assert KEY[:20].encode() not in gateway.everything_kept()


def test_the_stream_helper_reads_redacted_tool_arguments(gateway, provider):
    arguments = '{"card": "4539 1488 \\u0030343 6467", "n": 2}'
    deltas = [chat.call("", "pay"), *map(chat.call, chat.tokens(arguments, 3))]
    provider.stream(chat.frames(deltas, finish="tool_calls"))
    with gateway.openai().chat.completions.stream(**ASK) as helper:
        (call,) = helper.get_final_completion().choices[0].message.tool_calls
    assert json.loads(call.function.arguments) == {"card": "[REDACTED:credit_card]", "n": 2}


@pytest.mark.parametrize("encoding", COMPRESSORS)
def test_compressed_replies_are_read(gateway, provider, encoding):
    compress, headers = COMPRESSORS[encoding], {"content-encoding": encoding}
    body = compress(b"".join(chat.frames(chat.tokens(f"Mail {EMAIL}"))))
    provider.stream(chat.recut(body, RNG, 20), headers=headers)
    assert chat.assemble(gateway.post(ASK).content)["content"] == "Mail [REDACTED:email]"
    body = compress(chat.completion(f"Mail {EMAIL}"))
    provider.reply([body], headers=headers | {"content-length": str(len(body))})
    assert chat.assemble(gateway.post(ASK).content)["content"] == "Mail [REDACTED:email]"


def test_a_gzipped_stream_still_streams(gateway, provider):
    packer, go_on = zlib.compressobj(wbits=31), threading.Event()
    frames = chat.frames(["One, ", "two! "])
    packed = [packer.compress(frame) + packer.flush(zlib.Z_SYNC_FLUSH) for frame in frames]
    provider.stream(
        [*packed[:3], go_on, *packed[3:], packer.flush()], headers={"content-encoding": "gzip"}
    )
    chunks = gateway.openai(timeout=10).chat.completions.create(**ASK, stream=True)
    assert text_of([next(chunks), next(chunks)]) == "One, "
    go_on.set()
    assert text_of(chunks) == "two! "


def test_a_large_request_and_a_large_reply_go_through(gateway, provider):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 30_000_000}}
    provider.reply([chat.completion(f"{'All is well. ' * 100_000}{EMAIL}")])
    response = gateway.post(chat.request([image]))
    assert response.json()["choices"][0]["message"]["content"].endswith("well. [REDACTED:email]")
    assert len(provider.requests[0].body) > 30_000_000


def test_a_dead_upstream_gives_502_and_an_event(gateway):
    response = gateway.post(ASK, "/dead/v1/chat/completions")
    assert response.status_code == 502
    assert "unreachable" in response.json()["error"]["message"]
    assert gateway.event(response)["error"] == "the upstream is unreachable"


def test_a_cut_stream_stays_cut(gateway, provider):
    provider.stream([*chat.frames(["Use ", KEY[:12]])[:3], CUT])
    received = b""
    url = f"{gateway.url}/mock/v1/chat/completions"
    with (
        gateway.http.stream("POST", url, json=ASK) as response,
        pytest.raises(httpx2.RemoteProtocolError),
    ):
        for data in response.iter_raw():
            received += data
    assert chat.assemble(received)["content"] == "Use "
    assert gateway.event(response)["error"] == "the upstream cut the connection"


def test_a_cut_buffered_reply_gives_502(gateway, provider):
    provider.reply([chat.completion(KEY)[:-9], CUT])
    response = gateway.post(ASK)
    assert (response.status_code, gateway.event(response)["scanned"]) == (502, False)


def test_a_client_that_hangs_up_cancels_the_upstream(gateway, provider):
    provider.stream([*chat.frames(["Once upon "])[:2], STALL])
    with gateway.http.stream(
        "POST", f"{gateway.url}/mock/v1/chat/completions", json=ASK
    ) as response:
        next(response.iter_raw())
    assert provider.requests[0].hung_up.wait(10)
    assert gateway.event(response)["error"] == "the client hung up"


def test_block_style_error_raises_in_the_sdk_after_one_attempt(tmp_path, provider):
    policy = {
        "upstreams": {"mock": {"url": provider.url}},
        "block_style": "error",
        "rules": [{"scorer": "secrets", "action": "block"}],
    }
    with Running(tmp_path, policy) as gateway:
        provider.reply([chat.completion(KEY)])
        with pytest.raises(openai.PermissionDeniedError, match="blocked by policy"):
            gateway.openai().chat.completions.create(**ASK)
        assert len(provider.requests) == 1
        provider.stream(chat.frames([KEY]))
        with pytest.raises(openai.APIError, match="blocked by policy"):
            list(gateway.openai().chat.completions.create(**ASK, stream=True))
        assert len(provider.requests) == 1


def test_a_timer_releases_an_unguarded_reply_that_trickles(tmp_path, provider):
    go_on = threading.Event()
    provider.reply([b"\n", go_on, chat.completion("Hi")])
    policy = {"upstreams": {"mock": {"url": provider.url}}, "rules": []}
    with Running(tmp_path, policy) as gateway:
        url = f"{gateway.url}/mock/v1/chat/completions"
        with gateway.http.stream("POST", url, json=ASK, timeout=10) as response:
            parts = response.iter_raw()
            assert next(parts) == b"\n"
            go_on.set()
            assert b"".join(parts) == chat.completion("Hi")
