"""Decoding audio and video that nobody vouches for. Every function here blocks.

A file is read from memory, by a listed demuxer, and may open nothing else: a playlist could
otherwise have FFmpeg read a local file or fetch a URL.
"""

import io
import re
import time
import wave
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from gateway.core.reply import Piece
from gateway.scorers.base import Failure
from gateway.scorers.extras import require

RATE = 16_000
"""Samples a second in decoded speech, which is one channel of 16-bit samples."""
MAX_PIXELS = 4096 * 2304
MAX_FRAMES = 72_000
MAX_SIDE = 2048
"""The longest side of a sampled frame. Hosted classifiers take none larger."""
DECODING_SECONDS = 60.0

_CONTAINERS = {
    "format_whitelist": "mov,matroska,avi,mpeg,mpegts,flv,gif,ogg,wav,mp3,flac,aac,aiff",
    "protocol_whitelist": "none",
}
_CODECS = {"max_pixels": str(MAX_PIXELS)}
_RAW_TYPES = ("audio/l16", "audio/pcm")


class VideoFrame(NamedTuple):
    """A sampled frame, and its time in the video."""

    seconds: float
    png: bytes


def wav(samples: bytes, rate: int = RATE, channels: int = 1) -> bytes:
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((channels, 2, rate, 0, "NONE", ""))
        writer.writeframes(samples[: len(samples) - len(samples) % (2 * channels)])
    return file.getvalue()


def speech(piece: Piece, max_seconds: float) -> list[bytes]:
    """The samples of each sound track, at `RATE`."""
    with _opened(piece) as container:
        import av

        streams = list(container.streams.audio)
        if not streams:
            if piece.media == "audio":
                raise Failure("the audio has no sound track")
            return []
        resamplers = {s.index: av.AudioResampler("s16", "mono", RATE) for s in streams}
        tracks = {s.index: bytearray() for s in streams}

        def add(index: int, frame: Any) -> None:
            for block in resamplers[index].resample(frame):
                tracks[index] += bytes(block.planes[0])[: 2 * block.samples]
            if sum(map(len, tracks.values())) > 2 * RATE * max_seconds:
                raise _too_long(piece, max_seconds)

        for packet in _in_time(container.demux(streams)):
            for frame in packet.decode():
                if frame.samples > frame.sample_rate * max_seconds:
                    raise _too_long(piece, max_seconds)
                add(packet.stream.index, frame)
        for index in tracks:
            add(index, None)
        return [bytes(track) for track in tracks.values() if track]


def frames(piece: Piece, count: int, max_seconds: float) -> list[VideoFrame]:
    """`count` frames at even times from the first to the last, or fewer if it has fewer."""
    require("media", "PIL")
    with _opened(piece) as container:
        times = _frame_times(container, piece, max_seconds)
    shares = [step / (count - 1) for step in range(count)] if count > 1 else [0.5]
    wanted = {bisect_right(times, share * times[-1] + 1e-6) - 1 for share in shares}
    if len(times) <= count:
        wanted = set(range(len(times)))
    found, unused = [], None
    with _opened(piece) as container:
        stream = _picture(container)
        stream.codec_context.options = dict(_CODECS)
        for number, frame in enumerate(_in_time(container.decode(stream))):
            unused = None if number in wanted else (number, frame)
            if number in wanted:
                found.append(VideoFrame(times[number], _png(frame)))
            if len(found) == len(wanted):
                return found
        if unused:  # It has fewer frames than packets, so this is its last.
            found.append(VideoFrame(times[unused[0]], _png(unused[1])))
    if not found:
        raise Failure("the video has no frames")
    return found


def _picture(container: Any) -> Any:
    if (stream := container.streams.best("video")) is None:
        raise Failure("the video has no frames")
    return stream


def _frame_times(container: Any, piece: Piece, max_seconds: float) -> list[float]:
    """Each frame's seconds from the first. Times come from the packets: a header can lie."""
    stream = _picture(container)
    times: list[float] = []
    for packet in _in_time(container.demux(stream)):
        if packet.size and not packet.is_discard:
            stamp = packet.dts if packet.pts is None else packet.pts
            follows = times[-1] + 1 / float(stream.guessed_rate or 25) if times else 0.0
            times.append(follows if stamp is None else float(stamp * stream.time_base))
        if len(times) > MAX_FRAMES:
            raise Failure(f"the video has more than {MAX_FRAMES:,} frames")
    if not times:
        raise Failure("the video has no frames")
    times.sort()
    if times[-1] - times[0] > max_seconds:
        raise _too_long(piece, max_seconds)
    return [moment - times[0] for moment in times]


def _png(frame: Any) -> bytes:
    image, file = frame.to_image(), io.BytesIO()
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    image.save(file, "PNG", compress_level=3)
    return file.getvalue()


@contextmanager
def _opened(piece: Piece) -> Iterator[Any]:
    require("media", "av")
    import av

    try:
        with av.open(
            io.BytesIO(_with_header(piece)),
            options=dict(_CODECS),
            container_options=dict(_CONTAINERS),
        ) as container:
            yield container
    except (av.FFmpegError, ValueError, EOFError, wave.Error):
        problem = "it is damaged, too large, or in a format that is not read"
        raise Failure(f"the {piece.media} cannot be decoded: {problem}") from None


def _with_header(piece: Piece) -> bytes:
    """The file, with a WAV header if it is raw. Providers send L16 little-endian, RFC or not."""
    mime = piece.mime.lower()
    if not mime.startswith(_RAW_TYPES) or piece.data.startswith(b"RIFF"):
        return piece.data
    stated = dict(re.findall(r"(rate|channels)=([1-9]\d{0,5})", mime))
    return wav(piece.data, int(stated.get("rate", 24_000)), min(int(stated.get("channels", 1)), 8))


def _in_time[T](items: Iterator[T]) -> Iterator[T]:
    """Yield items until `DECODING_SECONDS` have passed, since a thread cannot be cancelled."""
    deadline = time.monotonic() + DECODING_SECONDS
    for item in items:
        if time.monotonic() > deadline:
            raise Failure(f"decoding took more than {DECODING_SECONDS:g} s")
        yield item


def _too_long(piece: Piece, max_seconds: float) -> Failure:
    return Failure(f"the {piece.media} is longer than max_seconds ({max_seconds:g})")
