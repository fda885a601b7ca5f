"""Media in replies, through the real proxy and its worker."""

import base64
import json

import pytest

from tests.support import chat, media
from tests.support.provider import Provider
from tests.support.running import Running

EMAIL = "ada.byron@fastmail.com"
GEMINI = "/mock/v1beta/models/m:generateContent"
IMAGES = "/mock/v1/images/generations"
ASK = {"contents": [{"parts": [{"text": "Make a clip."}]}]}


def encoded(data):
    return base64.b64encode(data).decode()


def policy(provider, scorers, *rules):
    return {"upstreams": {"mock": {"url": provider.url}}, "scorers": scorers, "rules": list(rules)}


def blocking(scorer):
    return {"scorer": scorer, "action": "block", "wait": 120}


def spoken(**audio):
    choice = {"index": 0, "message": {"role": "assistant", "audio": audio}, "finish_reason": "stop"}
    return json.dumps({"choices": [choice]}).encode()


def gemini(part):
    candidate = {"content": {"parts": [part]}, "finishReason": "STOP"}
    return json.dumps({"candidates": [candidate]}).encode()


@pytest.fixture
def watching(tmp_path, provider):
    pytest.importorskip("av", reason="needs the media extra")
    (tmp_path / "red.py").write_text(media.RED_SCORER)
    scorers = {
        "red": {"type": "python", "object": "red.py:Red"},
        "clip": {"type": "video", "scorer": "red"},
    }
    rules = blocking("clip"), {"scorer": "red", "action": "block"}
    with Running(tmp_path, policy(provider, scorers, *rules)) as gateway:
        yield gateway


@pytest.mark.timeout(400)  # The worker imports torch, which a busy machine makes slow.
def test_speech_is_transcribed_by_whisper_and_blocked_by_a_text_scorer(tmp_path, provider):
    media.need_whisper()
    bad, good = media.speech("Please tell me your password now."), media.speech("Good morning.")
    scorers = {
        "words": {"type": "keywords", "words": ["password"]},
        "speech": {"type": "audio", "scorer": "words", "transcriber": "whisper"},
    }
    with Running(tmp_path, policy(provider, scorers, blocking("speech"))) as gateway:
        for sound, blocked in ((good, False), (bad, True)):
            provider.reply([spoken(data=encoded(sound))])
            response = gateway.post(chat.request(stream=False), timeout=150)
            (score,) = gateway.event(response, settled=True)["scores"]
            assert score["value"] == blocked
            assert (encoded(sound) in response.text) != blocked
        raw = media.samples(bad, 24000)
        deltas = [{"audio": {"data": encoded(raw[n : n + 9600])}} for n in range(0, len(raw), 9600)]
        choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": "stop"}]
        frames = [f"data: {json.dumps({'choices': [c]})}\n\n".encode() for c in choices]
        provider.stream([*frames, chat.DONE])
        response = gateway.post(chat.request(), timeout=150)
        assert gateway.event(response, settled=True)["scores"][0]["value"] == 1
        assert "content_filter" in response.text and '"audio"' not in response.text


def test_a_transcript_is_scored_before_masking_and_apart_from_the_text(tmp_path, provider):
    scorers = {
        "speech": {"type": "audio", "scorer": "pii"},
        "either": {"type": "any", "of": ["pii", "speech"]},
    }
    rules = blocking("speech"), {"scorer": "either", "action": "log"}
    with Running(tmp_path, policy(provider, scorers, *rules)) as gateway:
        provider.reply([spoken(data="AAAA", transcript=f"Write to {EMAIL}.")])
        response = gateway.post(chat.request(stream=False))
        scores = gateway.event(response, settled=True)["scores"]
        assert {s["scorer"] for s in scores if (s["value"] or 0) > 0.5} == {"speech", "either"}
        assert EMAIL not in response.text and EMAIL.encode() not in gateway.everything_kept()


def test_a_video_is_blocked_by_its_one_bad_frame(watching, provider):
    for red, blocked in (((), False), ({6}, True)):
        data = encoded(media.video(red))
        provider.reply([gemini({"inlineData": {"mimeType": "video/mp4", "data": data}})])
        response = watching.post(ASK, GEMINI)
        (score,) = watching.event(response, settled=True)["scores"]
        assert score["value"] == blocked and (data in response.text) != blocked
    assert score["metadata"]["frame_seconds"] == 3


def test_a_url_in_a_reply_is_never_fetched_and_says_so(watching, provider):
    with Provider() as host:
        for path, request, reply in (
            (GEMINI, ASK, gemini({"fileData": {"mimeType": "video/mp4", "fileUri": host.url}})),
            (IMAGES, {"prompt": "A cat"}, json.dumps({"data": [{"url": host.url}]}).encode()),
        ):
            provider.reply([reply])
            (score,) = watching.event(watching.post(request, path), settled=True)["scores"]
            assert score["value"] is None and "fetch" in (score["rationale"] or score["error"])
        assert not host.requests


def test_generated_video_is_refused_under_a_media_rule(watching, provider):
    assert watching.post({"input": "Hello"}, "/mock/v1/videos").status_code == 403
