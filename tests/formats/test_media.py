"""Where each format finds the images, audio and video of a reply."""

import json

import pytest

from gateway.wire.content import FrameContent
from gateway.wire.formats import format_for
from gateway.wire.media import RAW_SPEECH
from tests.support import engine

A, B = "QUFB" * 10, "QkJC" * 10
URL = "https://files.test/a.png"
CHAT, RESPONSES, GEMINI = "/chat/completions", "/responses", "/models/m:generateContent"
CONVERSE, IMAGES = "/model/m/converse", "/v1/images/generations"


def files(path, *frames, streams=False, request=None):
    """Each as (choice, channel, media, type, parts), with parts joined by key."""
    kind = format_for("POST", path).api
    api, found = kind(kind.read_request(request or {}, path), streams), {}
    for frame in frames:
        event, data = frame if isinstance(frame, tuple) else (None, frame)
        data, reading = json.loads(json.dumps(data)), FrameContent()
        api.read(data, event, reading)
        reading.sweep(data, (), api.opaque)
        for source, media, mime, part in reading.attachments:
            entry = found.setdefault(source.key, (source.choice, source.channel, media, mime, []))
            entry[-1].append(part)
    return list(found.values())


def chat(field, **message):
    return {"choices": [{"index": 1, field: message}]}


def linked(url):
    return {"type": "image_url", "image_url": {"url": url}}


def gemini(*parts):
    return {"candidates": [{"index": 1, "content": {"parts": list(parts)}}]}


def png(*parts, choice=0, channel="text", mime="image/png"):
    return (choice, channel, "image", mime, list(parts))


@pytest.mark.parametrize("field", ["message", "delta"])
@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ({"images": [linked(f"data:image/png;base64,{A}")]}, [png(A, choice=1)]),
        ({"content": [linked(f"data:image/png;base64,{A}")]}, [png(A, choice=1)]),
        ({"content": f"Here: ![cat](data:image/png;base64,{A}) Enjoy."}, [png(A, choice=1)]),
        ({"images": [linked(URL)]}, [png(None, choice=1, mime="")]),
        ({"content": "Write ![alt](data:image/png;base64,iVBORw0...) to embed one."}, []),
        ({"annotations": [{"type": "url_citation", "url_citation": {"url": URL}}]}, []),
    ],
)
def test_chat_images(field, message, expected):
    assert files(CHAT, chat(field, **message), streams=field == "delta") == expected


def test_images_at_one_place_in_two_frames_stay_apart():
    frames = [chat("delta", images=[linked(f"data:image/png;base64,{x}")]) for x in (A, B)]
    assert files(CHAT, *frames, streams=True) == [png(A, choice=1), png(B, choice=1)]


def test_chat_audio_has_the_type_that_was_asked_for_and_its_parts_join():
    whole = files(CHAT, chat("message", audio={"data": A}), request={"audio": {"format": "mp3"}})
    assert whole == [(1, "text", "audio", "audio/mpeg", [A])]
    frames = [chat("delta", audio={"data": part}) for part in (A, A, B)]
    assert files(CHAT, *frames, streams=True) == [(1, "text", "audio", RAW_SPEECH, [A, A, B])]


def test_responses_reports_each_image_once_and_every_part_of_speech():
    item = {"type": "image_generation_call", "result": B, "output_format": "png"}
    plot = {"type": "code_interpreter_call", "outputs": [{"type": "image", "url": URL}]}
    partial = {"partial_image_b64": A, "output_format": "png", "output_index": 0}
    assert files(
        RESPONSES,
        {"type": "response.image_generation_call.partial_image", **partial},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.output_item.done", "output_index": 1, "item": plot},
        *[{"type": "response.audio.delta", "delta": A}] * 2,
        {"type": "response.completed", "response": {"output": [item, plot]}},
        streams=True,
    ) == [
        png(A),
        png(B),
        png(None, channel="tool_result", mime=""),
        (0, "text", "audio", RAW_SPEECH, [A, A]),
    ]
    assert files(RESPONSES, {"output": [item]}) == [png(B)]


@pytest.mark.parametrize("streams", [False, True])
def test_gemini(streams):
    speech = {"inlineData": {"mimeType": "audio/L16;codec=pcm;rate=24000", "data": A}}
    frame = gemini(
        {"inlineData": {"mimeType": "image/png", "data": A}, "thought": True},
        {"inlineData": {"mimeType": "image/png", "data": B}},
        {"inlineData": {"mimeType": "application/pdf", "data": B}},
        {"fileData": {"mimeType": "video/mp4", "fileUri": URL}},
        speech,
        speech,
    )
    assert files(GEMINI, frame, streams=streams) == [
        png(A, choice=1, channel="reasoning"),
        png(B, choice=1),
        (1, "text", "video", "video/mp4", [None]),
        (1, "text", "audio", "audio/L16;codec=pcm;rate=24000", [A, A]),
    ]


def test_anthropic_tool_results():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": A}}
    named = {"type": "image", "source": {"type": "file", "file_id": "file_1"}}
    block = {"type": "mcp_tool_result", "content": [image, named]}
    expected = [png(A, channel="tool_result"), png(None, channel="tool_result", mime="")]
    assert files("/v1/messages", {"content": [block]}) == expected
    start = {"type": "content_block_start", "index": 0, "content_block": block}
    assert files("/v1/messages", start, streams=True) == expected


def test_bedrock_converse():
    image = {"image": {"format": "png", "source": {"bytes": A}}}
    video = {"video": {"format": "mp4", "source": {"s3Location": {"uri": "s3://b/k"}}}}
    content = [image, {"toolResult": {"content": [image, video]}}]
    assert files(CONVERSE, {"output": {"message": {"content": content}}}) == [
        png(A),
        png(A, channel="tool_result"),
        (0, "tool_result", "video", "video/mp4", [None]),
    ]
    start = ("contentBlockStart", {"start": {"image": {"format": "png"}}})
    parts = [("contentBlockDelta", {"delta": {"image": {"source": {"bytes": x}}}}) for x in (A, B)]
    assert files(CONVERSE, start, *parts, streams=True) == [png(A, B)]


@pytest.mark.parametrize(
    ("path", "reply"),
    [
        ("/model/amazon.nova-canvas-v1:0/invoke", {"images": [A]}),
        ("/model/stability.sdxl/invoke", {"artifacts": [{"base64": A}]}),
        ("/api/chat", {"message": {"images": [A]}}),
        ("/api/generate", {"image": A}),
        (IMAGES, {"data": [{"b64_json": A}]}),
        (IMAGES, {"type": "image_generation.partial_image", "b64_json": A}),
    ],
)
def test_image_models(path, reply):
    assert files(path, reply) == [png(A, mime="")]


def test_a_generated_image_keeps_its_link_and_loses_a_leak_in_its_prompt():
    reply = {"data": [{"url": f"{URL}?to=ada@fastmail.com", "revised_prompt": "ada@fastmail.com"}]}
    assert files(IMAGES, reply) == [png(None, mime="")]
    run = engine.Run(engine.policy("pii redact"), {"prompt": "A card"}, IMAGES)
    (image,) = json.loads(run.begin(engine.JSON).feed(json.dumps(reply).encode()).end().body)[
        "data"
    ]
    assert image["url"] == reply["data"][0]["url"] and "ada@" not in image["revised_prompt"]


def test_a_blocked_image_reply_has_no_images():
    reply = {"data": [{"b64_json": A, "revised_prompt": "Write to ada@fastmail.com"}]}
    run = engine.Run(engine.policy("pii block"), {"prompt": "A card"}, IMAGES)
    body = json.loads(run.begin(engine.JSON).feed(json.dumps(reply).encode()).end().body)
    assert (body["data"], body["error"]["code"]) == ([], "moderation_blocked")
