"""`video`: an image scorer on sampled frames, and an audio scorer on the sound."""

import asyncio

from pydantic import Field

from gateway.core.reply import Piece, Reply
from gateway.core.score import Score
from gateway.scorers import running
from gateway.scorers.base import BuildContext, ConfiguredScorer, Failure, SlowOptions
from gateway.scorers.extras import require
from gateway.scorers.media import decoding
from gateway.scorers.media.wrapping import Aggregate, MediaWrapper, merge, with_metadata
from gateway.scorers.threads import in_thread


class VideoOptions(SlowOptions):
    """The options of `video`."""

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


class Video(MediaWrapper):
    """Scores a video by sampled frames, and by its sound."""

    options = VideoOptions
    accepts = frozenset({"video"})
    queue = "video"
    concurrency = 2

    def __init__(self, options: VideoOptions, context: BuildContext) -> None:
        self._options, self._maskers = options, context.maskers
        self._image_part = self._wrap(context, options.scorer, "image", "scorer")
        self._audio_part: ConfiguredScorer | None = None
        if options.audio_scorer is not None:
            self._audio_part = self._wrap(context, options.audio_scorer, "audio", "audio_scorer")

    def check_extras(self) -> None:
        require("media", "av", "PIL")

    async def score(self, reply: Reply) -> list[Score]:
        samples = []
        for video in reply.pieces:
            for step in (self._score_frames, self._score_sound):
                try:
                    samples.append(await step(video, reply))
                except Failure as error:  # What the rest shows still counts.
                    samples.append([Score(value=None, error=str(error))])
        return merge(samples)

    async def _score_frames(self, video: Piece, reply: Reply) -> list[Score]:
        options = self._options
        frames = await in_thread(
            self._image_part, lambda: decoding.frames(video, options.frames, options.max_seconds)
        )

        async def score_frame(number: int, frame: decoding.VideoFrame) -> list[Score]:
            image = Piece(
                f"{video.key}.{number}", "", media="image", data=frame.png, mime="image/png"
            )
            scores = await running.run(
                self._image_part, Reply((image,), reply.conversation), self._maskers
            )
            return with_metadata(scores, frame_seconds=round(frame.seconds, 3), frames=len(frames))

        samples = await asyncio.gather(*(score_frame(*numbered) for numbered in enumerate(frames)))
        return merge(samples, options.aggregate)

    async def _score_sound(self, video: Piece, reply: Reply) -> list[Score]:
        if self._audio_part is None:
            return []
        tracks = await in_thread(
            self._audio_part, lambda: decoding.speech(video, self._options.max_seconds)
        )
        sounds = tuple(
            Piece(f"{video.key}.{n}", "", media="audio", data=decoding.wav(track), mime="audio/wav")
            for n, track in enumerate(tracks)
        )
        return await running.run(self._audio_part, Reply(sounds, reply.conversation), self._maskers)
