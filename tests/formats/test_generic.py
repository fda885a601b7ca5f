"""The generic reader, and requests that are forms or files."""

import json

import httpx
import pytest

from gateway.core.state import SharedState
from gateway.wire.content import FrameContent
from gateway.wire.formats.generic import Generic
from gateway.wire.request import Request
from tests.support import chat
from tests.support.dialects import EMAIL, MASKED, NDJSON
from tests.support.engine import JSON, SSE, Run, policy

CARD = "4539578763621486"
PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
REDACT, BLOCK = policy("pii redact"), policy("pii block")
ON_REQUESTS = policy({"scorer": "pii", "action": "redact", "direction": "request"})


def fetch(rules, body, label=JSON, path="/v1/files/file-1/content", **options):
    run = Run(rules, b"", path, method="GET", **options).begin(label)
    return run.feed(*([body] if isinstance(body, bytes) else body)).end()


def upload(rules, files, path="/v1/files", data=None, **options):
    request = httpx.Request("POST", "http://test", files=files, data=data)
    body = request.read()
    run = Run(rules, body, path, content_type=request.headers["content-type"], **options)
    run.sent = body
    return run


def test_every_string_of_a_json_reply_is_read_but_for_opaque_ones():
    reply = {"id": CARD, "data": [{"document": {"text": f"Ask {EMAIL}"}, "new_field": EMAIL}]}
    run = fetch(REDACT, json.dumps(reply).encode(), path="/v1/anything")
    assert json.loads(run.body) == json.loads(json.dumps(reply).replace(EMAIL, MASKED))
    assert (run.event.format, run.event.scanned) == ("generic", True)
    assert run.event.excerpt == f"Ask {MASKED}"


@pytest.mark.parametrize("label", ["application/octet-stream", "application/x-jsonl", NDJSON, JSON])
def test_json_lines_keep_the_bytes_of_every_other_line(label):
    clean = b'{"custom_id":  "a", "text": "caf\xc3\xa9"}\r\n'
    leak = b'{"text": "jane.doe\\u0040fastmail.com"}\r\n'
    run = fetch(REDACT, clean + leak + b"\n" + clean, label)
    assert run.body == clean + b'{"text": "[REDACTED:email]"}\r\n\n' + clean


@pytest.mark.parametrize(
    "text",
    [b"1\n00:00:01,000 --> 00:00:02,000\nWrite to %s\n", b"caf\xe9,%s", b'{\n "id": "%s"\n}'],
)
def test_text_is_redacted_in_place(text):
    run = fetch(REDACT, text % EMAIL.encode(), "text/plain")
    assert run.body == text % MASKED.encode()


@pytest.mark.parametrize("body", [b"", b"null", b"[]", b"plain", b"data: not a stream", PNG])
@pytest.mark.parametrize("label", [JSON, "application/octet-stream"])
def test_a_clean_body_is_untouched(body, label):
    run = fetch(BLOCK, body, label)
    assert (run.head.status, run.body, run.event.action) == (200, body, "pass")


def test_a_block_is_an_error():
    run = fetch(BLOCK, EMAIL.encode(), "text/plain")
    assert (run.head.status, json.loads(run.body)["error"]["code"]) == (403, "content_blocked")


def test_a_binary_download_that_may_hold_text_fails_closed():
    run = fetch(BLOCK, b"PK\x03\x04\0\0", "application/zip")
    assert (run.head.status, run.event.scanned) == (403, False)
    assert fetch(policy("pii log"), b"%PDF-1.7", "application/pdf").body == b"%PDF-1.7"


def test_imagens_pictures_go_to_media_scorers():
    out, picture = FrameContent(), {"bytesBase64Encoded": "aGk=", "mimeType": "image/png"}
    Generic(Request(), False).read_frame({"predictions": [picture]}, None, out)
    assert [attachment[1:] for attachment in out.attachments] == [("image", "image/png", "aGk=")]


def deltas(text):
    kind = "transcript.text."
    events = [{"type": f"{kind}delta", "delta": token} for token in chat.tokens(text)]
    return [*map(chat.event, events), chat.event({"type": f"{kind}done", "text": text})]


def test_streamed_strings_are_joined():
    run = fetch(REDACT, deltas(f"Please write to {EMAIL}"), SSE)
    *parts, done = chat.documents(run.body)
    assert "".join(part["delta"] for part in parts) == done["text"] == f"Please write to {MASKED}"
    assert run.event.error is None


@pytest.mark.parametrize("label", ["application/stream+json", NDJSON, JSON])
def test_streamed_lines_of_json_are_joined_whatever_their_label(label):
    lines = [json.dumps({"text": token}).encode() + b"\n" for token in chat.tokens(f"Ask {EMAIL}")]
    run = Run(REDACT, {"prompt": "Who?", "stream": True}, "/v1/generate").begin(label)
    sent = run.feed(*lines).end().body.splitlines()
    assert "".join(json.loads(line)["text"] for line in sent) == f"Ask {MASKED}"


def test_a_blocked_stream_ends_in_an_error():
    run = fetch(BLOCK, deltas(f"Please write to {EMAIL} now"), SSE)
    assert chat.documents(run.body)[-1]["error"]["code"] == "content_blocked"
    assert b"jane" not in run.body


def test_tool_calls_and_prompts_are_told_by_the_usual_words():
    call = {"type": "function_call", "name": "send", "arguments": json.dumps({"to": EMAIL})}
    items = json.dumps({"data": [call, {"role": "assistant", "content": EMAIL}]}).encode()
    in_text = policy({"scorer": "pii", "action": "redact", "channels": ["text"]})
    run = fetch(in_text, items, path="/v1/conversations/conv_1/items")
    assert json.loads(run.body)["data"] == [call, {"role": "assistant", "content": MASKED}]
    rules, request = policy("prompt_leak block"), {"instructions": chat.PROMPT}
    for reply, status in ((request, 200), ({"answer": chat.PROMPT}, 403)):
        run = Run(rules, request, "/v1/new").begin(JSON).feed(json.dumps(reply).encode()).end()
        assert run.head.status == status


def test_text_fields_and_text_files_follow_request_rules():
    csv = b"name,card\r\ncaf\xe9,%s\r\n" % CARD.encode()
    files = [("file", ("a.csv", csv)), ("file", ("b.txt", b"clean")), ("x", ("c", b""))]
    run = upload(ON_REQUESTS, files, data={"note": EMAIL, "purpose": "batch"})
    expected = run.sent.replace(EMAIL.encode(), MASKED.encode())
    assert run.forwarded == expected.replace(CARD.encode(), b"[REDACTED:credit_card]")
    assert run.begin(JSON).feed(b"{}").end().event.scanned


def test_a_binary_part_passes_and_is_unscanned_only_if_a_request_rule_applies():
    for rules, scanned in ((ON_REQUESTS, False), (REDACT, True)):
        run = upload(rules, {"image": ("a.png", PNG)}, "/v1/images/edits", {"stream": "false"})
        run.begin(JSON).feed(b'{"data": []}').end()
        assert (run.forwarded, run.head.status) == (run.sent, 200)
        assert (run.event.format, run.event.scanned) == ("openai_images", scanned)
        assert not run.event.stream


@pytest.mark.parametrize(
    "damage",
    [
        lambda body: body[:-20],
        lambda body: body + EMAIL.encode(),
        lambda body: EMAIL.encode() + b"\r\n" + body,
        lambda body: body.replace(b"\r\n", b"\n"),
    ],
)
def test_a_broken_form_fails_closed(damage):
    body = b'--b\r\nContent-Disposition: form-data; name="a"\r\n\r\nsome text\r\n--b--\r\n'
    label = "multipart/form-data; boundary=b"
    assert Run(ON_REQUESTS, body, "/v1/files", content_type=label).forwarded == body
    run = Run(ON_REQUESTS, damage(body), "/v1/files", content_type=label)
    assert (run.forwarded, run.head.status) == (None, 400)


def test_a_body_that_is_one_file_follows_request_rules():
    run = Run(ON_REQUESTS, f"Notes: {EMAIL}".encode(), "/upload/v1beta/files")
    assert run.forwarded == f"Notes: {MASKED}".encode()


def test_a_pseudonymized_batch_is_restored_in_its_results():
    rules, state = policy("pii pseudonymize"), SharedState()
    line = {"custom_id": "1", "body": chat.request(f"Write to {EMAIL}")}
    sent = upload(rules, {"file": ("in.jsonl", json.dumps(line).encode())}, state=state)
    stand_in = sent.forwarded.split(b"Write to ")[1].split(b'"')[0]
    assert stand_in.endswith(b".invalid")
    sent.begin(JSON).feed(b'{"id": "file-in"}').end()
    created = Run(rules, {"input_file_id": "file-in"}, "/v1/batches", state=state)
    created.begin(JSON).feed(b'{"id": "batch_1"}').end()
    status = b'{"id": "batch_1", "output_file_id": "file-1"}'
    fetch(rules, status, path="/v1/batches/batch_1", state=state)
    results = fetch(rules, b'{"text": "%s"}\n' % stand_in, "application/jsonl", state=state)
    assert json.loads(results.body) == {"text": EMAIL}


def test_items_of_a_stored_conversation_are_restored():
    rules, state = policy("pii pseudonymize"), SharedState()
    path, items = "/v1/conversations/conv_1/items", {"items": [{"role": "user", "content": EMAIL}]}
    added = Run(rules, items, path, state=state)
    assert EMAIL.encode() not in added.forwarded
    assert json.loads(fetch(rules, added.forwarded, path=path, state=state).body) == items


@pytest.mark.parametrize(
    ("record", "value"),
    [
        ({"id": EMAIL}, EMAIL),
        ({"headers": {"from": EMAIL}}, EMAIL),
        ({EMAIL: 1}, EMAIL),
        ({"card": int(CARD)}, CARD),
        ({"password": "hT7#kq9Lm2xVz"}, "hT7#kq9Lm2xVz"),
    ],
)
def test_all_of_an_apps_own_json_file_is_read(record, value):
    rules = policy(
        *({"scorer": name, "action": "redact", "direction": "both"} for name in ("pii", "secrets"))
    )
    line = json.dumps(record).encode()
    downloads = [fetch(rules, line, label).body for label in (JSON, "application/octet-stream")]
    lines = fetch(rules, line + b"\n" + line + b"\n", NDJSON).body.splitlines()
    for body in (*downloads, *lines, Run(rules, line, "/upload/v1beta/files").forwarded):
        assert value not in str(json.loads(body))
        assert b"[REDACTED:" in body
    assert value.encode() not in upload(rules, {"id": ("a.json", line)}).forwarded


def test_a_csv_that_ends_in_ctrl_z_is_text():
    sent = upload(ON_REQUESTS, {"file": ("a.csv", f"to\r\n{EMAIL}\r\n\x1a".encode())})
    assert sent.forwarded == sent.sent.replace(EMAIL.encode(), MASKED.encode())


def test_metadata_comes_back_exactly():
    rules, body = policy("pii pseudonymize"), {"metadata": {"id": EMAIL, "team": "a"}}
    run = Run(rules, body, "/v1/conversations")
    assert EMAIL.encode() not in run.forwarded
    assert json.loads(run.begin(JSON).feed(run.forwarded).end().body) == body


def test_text_that_opens_like_an_image_is_read():
    assert fetch(REDACT, f"GIF89a {EMAIL}".encode(), "text/plain").body.decode().endswith(MASKED)


def test_words_and_tokens_do_not_spell_out_a_redacted_value():
    def transcript(text):
        tokens = [{"token": token, "bytes": list(token.encode())} for token in chat.tokens(text)]
        words, segment = [{"word": word} for word in text.split()], {"text": text, "tokens": [1]}
        reply = {"text": text, "words": words, "segments": [segment], "logprobs": tokens}
        return json.dumps(reply).encode()

    run = fetch(REDACT, transcript("card 4539 5787 6362 1486 ok"), path="/v1/anything")
    text = "card [REDACTED:credit_card] ok"
    segments = [{"text": text, "tokens": []}]
    assert json.loads(run.body) == {
        "text": text,
        "words": [],
        "segments": segments,
        "logprobs": None,
    }
    assert fetch(REDACT, transcript("fine"), path="/v1/anything").body == transcript("fine")
    events = [{"delta": t, "logprobs": [{"bytes": list(t.encode())}]} for t in chat.tokens(EMAIL)]
    assert b"bytes" not in fetch(REDACT, map(chat.event, events), SSE).body


@pytest.mark.parametrize("space", ["", " "])
def test_a_value_that_spans_two_segments_is_redacted_in_both(space):
    said = ["My card is 4539 5787", "6362 1486, thanks.", "Write to", EMAIL]
    segments = [{"start": at, "text": space + text} for at, text in enumerate(said)]
    body = json.dumps({"text": " ".join(said), "segments": segments}).encode()
    run = fetch(REDACT, body, path="/v1/anything")
    left = ["My card is [REDACTED:credit_card]", ", thanks.", "Write to", MASKED]
    got = json.loads(run.body)["segments"]
    assert [(each["start"], each["text"].strip()) for each in got] == list(enumerate(left))


def test_a_streamed_call_is_joined_when_only_its_first_frame_has_a_type():
    calls = [{"function": {"arguments": t}} for t in ('{"a":"jane.do', "e@fastm", 'ail.com"}')]
    calls[0]["type"] = "function"
    run = fetch(REDACT, [chat.event({"delta": {"tool_calls": [call]}}) for call in calls], SSE)
    sent = [event["delta"]["tool_calls"][0]["function"] for event in chat.documents(run.body)]
    assert json.loads("".join(part["arguments"] for part in sent)) == {"a": MASKED}


@pytest.mark.parametrize(("label", "form"), [("text/plain", b"data: %s\n\n"), (NDJSON, b"%s\n")])
def test_a_stream_that_nobody_asked_for_is_joined(label, form):
    body = b"".join(form % json.dumps({"delta": t}).encode() for t in chat.tokens(EMAIL))
    run = fetch(REDACT, [bytes([byte]) for byte in body], label, "/v1/events")
    assert MASKED.encode() in run.body
    assert b"jane" not in run.body


@pytest.mark.parametrize(
    "body",
    [
        {"status": {"message": EMAIL}},
        {"status": [{"message": EMAIL}]},
        {"output": [{"type": "shell_result", "status": {"message": EMAIL}}]},
        {"metadata": {"id": EMAIL, "system": "billing", "team": "a"}},
        {"data": [{"metadata": {EMAIL: "owner", "team": "a"}}]},
        {"metadata": {"output": {"text": EMAIL}, "team": "a"}},
        {"attributes": {"owner": EMAIL, "system": "billing", "status": {"is": "open"}}},
        {"content": [{"type": "tool_use", "name": "send", "input": {"id": EMAIL}}]},
        {"parts": [{"functionResponse": {"name": "find", "response": {"id": EMAIL}}}]},
    ],
)
def test_an_opaque_name_hides_no_object_and_no_data_of_a_tool(body):
    expected = json.loads(json.dumps(body).replace(EMAIL, MASKED))
    assert json.loads(fetch(REDACT, json.dumps(body).encode(), path="/v1/new").body) == expected
    assert json.loads(Run(ON_REQUESTS, body, "/v1/new").forwarded) == expected


def test_the_signed_links_of_a_cohere_dataset_stay_whole():
    url = (
        "https://files.example/k?sv=2021-08-06&sig=Zk3hT7kq9Lm2xVzAbC%2BdEfGh1jKlMnOpQrStUvWxYz0%3D"
    )
    body = json.dumps({"dataset": {"dataset_parts": [{"url": url}]}}).encode()
    assert fetch(policy("secrets redact"), body, path="/v1/datasets/d-1").body == body


@pytest.mark.parametrize("path", ["/v1/vector_stores/vs_1/search", "/v1/files/upload"])
def test_a_path_that_users_share_restores_nobody_elses_values(path):
    rules, state = policy("pii pseudonymize"), SharedState()
    first = Run(rules, {"query": EMAIL}, path, state=state)
    assert EMAIL.encode() in first.begin(JSON).feed(first.forwarded).end().body
    second = Run(rules, first.forwarded, path, state=state)
    assert EMAIL.encode() not in second.begin(JSON).feed(second.forwarded).end().body


def test_an_apps_own_json_file_comes_back_exactly():
    rules, state = policy("pii pseudonymize"), SharedState()
    file = json.dumps({"id": EMAIL, "n": 1.50}).encode() + b"\n"
    sent = upload(rules, {"file": ("a.json", file)}, state=state)
    stored = sent.forwarded.split(b"\r\n\r\n")[1].split(b"\r\n--")[0]
    assert EMAIL.encode() not in stored
    sent.begin(JSON).feed(b'{"id": "file-1"}').end()
    assert fetch(rules, stored, state=state).body == file
