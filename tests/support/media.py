"""Speech and video made on the spot."""

import io
import shutil
import subprocess
import wave

import pytest


def speech(text):
    """A WAV file."""
    if not shutil.which("espeak-ng"):
        pytest.skip("needs espeak-ng on PATH (apt-get install espeak-ng)")
    command = ["espeak-ng", "-v", "en-us", "-s", "140", "--stdout", text]
    return subprocess.run(command, capture_output=True, check=True).stdout


def samples(wav, rate):
    """A WAV file's sound as raw 16-bit samples."""
    numpy = pytest.importorskip("numpy", reason="needs the media extra")
    with wave.open(io.BytesIO(wav)) as file:
        sound, ratio = numpy.frombuffer(file.readframes(10**8), "<i2"), file.getframerate() / rate
    moments = numpy.arange(0, len(sound), ratio)
    return numpy.interp(moments, numpy.arange(len(sound)), sound).astype("<i2").tobytes()


def need_whisper():
    pytest.importorskip("av", reason="needs the media extra")
    hub = pytest.importorskip("huggingface_hub", reason="needs the transformers extra")
    from importlib.util import find_spec

    from gateway.scorers.media.transcribers import TINY, TINY_REVISION

    if not find_spec("transformers"):
        pytest.skip("needs the transformers extra")
    try:
        hub.hf_hub_download(TINY, "model.safetensors", revision=TINY_REVISION)
    except OSError:
        pytest.skip(f"needs {TINY}, from the hub or its cache")


def video(red=(), length=9, sound=False, container="mp4", codec="mpeg4", size=(64, 64)):
    """Two frames a second, all blue but those numbered in `red`."""
    av = pytest.importorskip("av", reason="needs the media extra")
    image = pytest.importorskip("PIL.Image", reason="needs the media extra")
    file = io.BytesIO()
    with av.open(file, "w", container) as out:
        stream = out.add_stream(codec, rate=2)
        stream.codec_context.width, stream.codec_context.height = size
        track = out.add_stream("aac", rate=16000, layout="mono") if sound else None
        for number in range(length):
            picture = image.new("RGB", size, "red" if number in red else "blue")
            out.mux(stream.encode(av.VideoFrame.from_image(picture)))
        out.mux(stream.encode())
        if track:
            frame = av.AudioFrame("s16", "mono", 16000)
            frame.planes[0].update(b"\0\x10\0\xf0" * 8000)
            frame.sample_rate = 16000
            out.mux([*track.encode(frame), *track.encode()])
    return file.getvalue()


RED_SCORER = """
import io
from PIL import Image
from gateway.core.score import Score

class Red:
    accepts = {"image"}

    def score(self, reply):
        images = [Image.open(io.BytesIO(piece.data)).convert("RGB") for piece in reply.pieces]
        reds = [image.getpixel((9, 9))[0] for image in images]
        return Score(category="red", value=float(max(reds) > 128))
"""
