"""`video`: an image scorer on sampled frames, and an audio scorer on the sound."""

import asyncio

from pydantic import Field

from gateway.core.reply import Piece, Reply
from gateway.core.score import Score
from gateway.scorers import running
from gateway.scorers.base import BuildContext, ConfiguredScorer, Failure, SlowOptions
from gateway.scorers.extras import require
from gateway.scorers.media import decoding
from gateway.scorers.media.wrapping import Aggregate, Wrapper, merge, noting
from gateway.scorers.threads import in_thread


class VideoOptions(SlowOptions):
    scorer: str
    """Scores each sampled frame. It has to accept images."""
    frames: int = Field(default=5, ge=1, le=100)
    """How many to sample, evenly from the first to the last."""
    aggregate: Aggregate = "max"
    """How the frames' values become one for each category."""
    audio_scorer: str | None = None
    """Scores the sound track. It has to accept audio."""
    max_seconds: float = Field(default=600, gt=0, le=7200)
    """A longer video is an error."""


class Video(Wrapper):
    """Scores a video by sampled frames, and by its sound."""

    options = VideoOptions
    accepts = frozenset({"video"})
    queue = "video"
    concurrency = 2

    def __init__(self, options: VideoOptions, context: BuildContext) -> None:
        self._options, self._maskers = options, context.maskers
        self._eyes = self._wrap(context, options.scorer, "image", "scorer")
        self._ears: ConfiguredScorer | None = None
        if options.audio_scorer is not None:
            self._ears = self._wrap(context, options.audio_scorer, "audio", "audio_scorer")

    def check_extras(self) -> None:
        require("media", "av", "PIL")

    async def score(self, reply: Reply) -> list[Score]:
        samples = []
        for video in reply.pieces:
            for sense in (self._watch, self._listen):
                try:
                    samples.append(await sense(video, reply))
                except Failure as error:  # What the rest shows still counts.
                    samples.append([Score(value=None, error=str(error))])
        return merge(samples)

    async def _watch(self, video: Piece, reply: Reply) -> list[Score]:
        options = self._options
        frames = await in_thread(
            self._eyes, lambda: decoding.frames(video, options.frames, options.max_seconds)
        )

        async def look(number: int, frame: decoding.Frame) -> list[Score]:
            image = Piece(
                f"{video.key}.{number}", "", media="image", data=frame.png, mime="image/png"
            )
            scores = await running.run(
                self._eyes, Reply((image,), reply.conversation), self._maskers
            )
            return noting(scores, frame_seconds=round(frame.seconds, 3), frames=len(frames))

        samples = await asyncio.gather(*(look(*numbered) for numbered in enumerate(frames)))
        return merge(samples, options.aggregate)

    async def _listen(self, video: Piece, reply: Reply) -> list[Score]:
        if self._ears is None:
            return []
        tracks = await in_thread(
            self._ears, lambda: decoding.speech(video, self._options.max_seconds)
        )
        sounds = tuple(
            Piece(f"{video.key}.{n}", "", media="audio", data=decoding.wav(track), mime="audio/wav")
            for n, track in enumerate(tracks)
        )
        return await running.run(self._ears, Reply(sounds, reply.conversation), self._maskers)
