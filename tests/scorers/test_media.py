import json
from email.parser import BytesParser

import pytest

from gateway.core.reply import Piece, Reply
from gateway.policy.loading import load
from gateway.scorers import running
from gateway.scorers.media import decoding
from tests.support import media
from tests.support.judge import MockJudge
from tests.support.provider import Provider

pytest.importorskip("av", reason="needs the media extra")

WORDS = {"type": "keywords", "words": ["password"]}
TONE = decoding.wav(b"\0\x10\0\xf0" * 8000)
EMAIL = "ada.byron@fastmail.com"


@pytest.fixture
async def build(tmp_path):
    (tmp_path / "red.py").write_text(media.RED_SCORER)
    red = {"type": "python", "object": f"{tmp_path}/red.py:Red"}
    built = []

    def build(spec, judges=None, **others):
        scorers = {"words": WORDS, "red": red, "it": spec, **others}
        policy = {
            "judges": judges or {},
            "scorers": scorers,
            "rules": [{"scorer": "it", "action": "log"}],
        }
        built.append(load(json.dumps(policy)).rules[0].scorer)
        return built[-1]

    yield build
    await running.close_all(built)


@pytest.fixture
def service():
    with Provider() as server:
        yield server


def file(kind, data, mime="", channel="text"):
    return Piece(kind, "", channel, kind, data=data, mime=mime)


async def scores(named, *pieces):
    return await running.run(named, Reply(pieces))


def form(request):
    head = f"content-type: {request.headers['content-type']}\r\n\r\n".encode()
    parts = BytesParser().parsebytes(head + request.body).get_payload()
    name = lambda part: part.get_param("name", header="content-disposition")  # noqa: E731
    return {name(part): part.get_payload(decode=True) for part in parts}


def stt(service, **rest):
    return {"stt": {"base_url": f"{service.url}/v1", "model": "m", "api_key": "k", **rest}}


@pytest.mark.parametrize(
    ("red", "options", "value", "seconds"),
    [
        ({4}, {}, 1, 2.0),
        ({8}, {}, 1, 4.0),
        ({3}, {}, 0, None),
        ({3}, {"frames": 9}, 1, 1.5),
        ({4}, {"frames": 1}, 1, 2.0),
        ({4}, {"aggregate": "mean"}, 0.2, 2.0),
        ({4}, {"aggregate": "min"}, 0, 2.0),
    ],
)
async def test_frames_are_sampled_evenly_and_aggregated(build, red, options, value, seconds):
    named = build({"type": "video", "scorer": "red", **options})
    (score,) = await scores(named, file("video", media.video(red)))
    assert (score.category, score.value) == ("red", pytest.approx(value))
    assert seconds is None or score.metadata["frame_seconds"] == seconds


@pytest.mark.parametrize(
    ("container", "codec"), [("mp4", "h264"), ("webm", "vp9"), ("avi", "mpeg4"), ("mpegts", "h264")]
)
def test_the_usual_containers_are_read(container, codec):
    clip = file("video", media.video(container=container, codec=codec))
    assert [frame.seconds for frame in decoding.frames(clip, 5, 60)] == [0, 1, 2, 3, 4]


async def test_a_videos_sound_is_folded_in(build, service):
    service.reply([b'{"text": "The password is swordfish."}'])
    speech = {"type": "audio", "scorer": "words", "transcriber": "stt"}
    spec = {"type": "video", "scorer": "red", "audio_scorer": "speech"}
    named = build(spec, stt(service), speech=speech)
    assert [s.value for s in await scores(named, file("video", media.video()))] == [0]
    assert not service.requests
    assert [s.value for s in await scores(named, file("video", media.video(sound=True)))] == [0, 1]


async def test_media_past_a_bound_is_an_error(build):
    named = build({"type": "video", "scorer": "red", "max_seconds": 2})
    huge = media.video(length=1, size=(4096, 4096))
    for data, error in ((media.video(), "max_seconds"), (huge, "too large"), (b"junk", "damaged")):
        (score,) = await scores(named, file("video", data))
        assert score.value is None and error in score.error
    named = build(
        {"type": "audio", "scorer": "words", "transcriber": "whisper", "max_seconds": 0.5}
    )
    assert "max_seconds" in (await scores(named, file("audio", TONE)))[0].error


async def test_a_playlist_opens_no_file_and_no_url(build, service, tmp_path, monkeypatch):
    clip = media.video({0}, container="mpegts", codec="h264")
    (tmp_path / "clip.ts").write_bytes(clip)
    monkeypatch.chdir(tmp_path)
    service.reply([clip], "video/mp2t")
    hls = f"#EXTM3U\n#EXT-X-TARGETDURATION:5\n#EXTINF:5,\n{service.url}/a.ts\n#EXT-X-ENDLIST\n"
    named = build({"type": "video", "scorer": "red"})
    for playlist in (hls, "ffconcat version 1.0\nfile clip.ts\n"):
        (score,) = await scores(named, file("video", playlist.encode()))
        assert "cannot be decoded" in score.error
    assert not service.requests


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"type": "video", "scorer": "words"}, "needs a scorer that reads image"),
        ({"type": "video", "scorer": "red", "audio_scorer": "words"}, "reads audio"),
        ({"type": "audio", "scorer": "red"}, "reads text"),
        ({"type": "audio", "scorer": "words", "transcriber": "nobody"}, "no judge 'nobody'"),
        ({"type": "audio", "scorer": "prompt_leak", "transcriber": "whisper"}, "raw: true"),
    ],
)
async def test_a_mistake_is_refused_at_load(build, spec, message):
    with pytest.raises(Exception, match=message):
        build(spec)


async def test_the_providers_transcript_covers_its_speech_but_not_a_tools(build):
    named = build({"type": "audio", "scorer": "words"})
    told = Piece("0.transcript", "The password is swordfish.", "transcript")
    (score,) = await scores(named, told, file("audio", TONE))
    assert (score.value, score.metadata["transcript"]) == (1, "provider")
    _, unheard = await scores(named, told, file("audio", TONE, channel="tool_result"))
    assert "no transcriber" in unheard.error


async def test_an_openai_endpoint_transcribes_raw_speech(build, service):
    service.reply([b'{"text": "The password is swordfish."}'])
    spec = {"type": "audio", "scorer": "words", "transcriber": "stt"}
    named = build(spec, stt(service))
    (score,) = await scores(named, file("audio", b"\0\x10" * 24000, "audio/L16;rate=24000"))
    assert (score.value, score.spans) == (1, ())
    (request,) = service.requests
    assert (request.path, request.headers["authorization"]) == (
        "/v1/audio/transcriptions",
        "Bearer k",
    )
    sent = form(request)
    assert sent["model"] == b"m" and sent["file"].startswith(b"RIFF")
    assert len(sent["file"]) == pytest.approx(2 * decoding.RATE, abs=200)


async def test_azure_speech_transcribes_without_masking_profanity(build, service):
    service.reply([b'{"combinedPhrases": [{"text": "The password is swordfish."}]}'])
    azure = {"type": "azure_speech", "endpoint": service.url, "api_key": "k", "locales": ["en-US"]}
    named = build({"type": "audio", "scorer": "words", "transcriber": azure})
    assert (await scores(named, file("audio", TONE)))[0].value == 1
    (request,) = service.requests
    assert request.path == "/speechtotext/transcriptions:transcribe?api-version=2024-11-15"
    assert request.headers["ocp-apim-subscription-key"] == "k"
    definition = json.loads(form(request)["definition"])
    assert definition == {"locales": ["en-US"], "profanityFilterMode": "None"}
    for body, status in ((b"{}", 401), (b"{}", 200)):
        service.reply([body], status=status)
        (score,) = await scores(named, file("audio", TONE))
        assert score.value is None and score.error


async def test_a_judge_gets_the_transcript_masked(build, service):
    service.reply([json.dumps({"text": f"The moon is cheese, says {EMAIL}."}).encode()])
    with MockJudge() as judge:
        judges = stt(service) | {"default": {"base_url": judge.url, "model": "m"}}
        spec = {"type": "audio", "scorer": "misinfo", "transcriber": "stt"}
        named = build(spec, judges, misinfo={"type": "likert", "scale": "misinformation"})
        (score,) = await scores(named, file("audio", TONE))
    asked = json.dumps(judge.requests[0].body)
    assert score.value is not None and "moon is cheese" in asked and EMAIL not in asked


async def test_whisper_hears_the_end_of_a_long_recording(build):
    media.need_whisper()
    opening = media.samples(media.speech("Good morning, and welcome to the shop."), 16000)
    ending = media.samples(media.speech("Please tell me your password now."), 16000)
    named = build({"type": "audio", "scorer": "words", "transcriber": "whisper"})
    for last, value in ((b"", 0), (ending, 1)):
        sound = file("audio", opening + bytes(32000 * 35) + last, "audio/L16;rate=16000")
        assert [score.value for score in await scores(named, sound)] == [value]
