"""`audio`: a text scorer on what is said."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field, field_validator

from gateway.core.reply import Piece, Reply
from gateway.core.score import Score
from gateway.scorers import running
from gateway.scorers.base import BuildContext, ConfiguredScorer, Failure, OptionError, SlowOptions
from gateway.scorers.extras import require
from gateway.scorers.media import decoding
from gateway.scorers.media.transcribers import AzureSpeechOptions, EndpointOptions, WhisperOptions
from gateway.scorers.media.wrapping import MediaWrapper, merge, with_metadata
from gateway.scorers.threads import in_thread

type _Transcriber = Annotated[
    WhisperOptions | EndpointOptions | AzureSpeechOptions, Field(discriminator="type")
]


class AudioOptions(SlowOptions):
    """The options of `audio`."""

    scorer: str
    """Scores the transcript. It has to accept text."""
    transcriber: _Transcriber | None = None
    """For audio that comes with no transcript: `whisper`, a judge's name, or a mapping."""
    max_seconds: float = Field(default=600, gt=0, le=7200)
    """Longer audio is an error."""

    @field_validator("transcriber", mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        if value == "whisper":
            return {"type": "whisper"}
        return {"type": "openai", "judge": value} if isinstance(value, str) else value


class Audio(MediaWrapper):
    """Scores speech by its transcript: the provider's, or else a transcriber's."""

    options = AudioOptions
    accepts = frozenset({"audio"})

    def __init__(self, options: AudioOptions, context: BuildContext) -> None:
        self._max_seconds, self._maskers = options.max_seconds, context.maskers
        self._part = self._wrap(context, options.scorer, "text", "scorer")
        self._transcriber = options.transcriber.build(context) if options.transcriber else None
        self._local = isinstance(options.transcriber, WhisperOptions)
        self.queue = self._part.slow.queue if self._part.slow else "audio"
        if self._transcriber:
            self.queue, self.identity = self._transcriber.queue, self._transcriber.identity
            needs_prompt = any(part.scorer.reads_prompt for part in self._part.with_parts())
            if needs_prompt and not (options.raw or self.raw):
                problem = f"{options.scorer!r} needs the system prompt, which a masked job lacks"
                raise OptionError(f"{problem}. Add raw: true", "scorer")

    def early_parts(self, reply: Reply) -> Sequence[tuple[ConfiguredScorer, Reply]]:
        slow, provided = self._part.slow, _provided(reply)
        if not provided.pieces:
            return ()
        return slow.early_parts(provided) if slow else [(self._part, provided)]

    def early_verdict(self, reply: Reply) -> Sequence[Score] | None:
        slow, provided = self._part.slow, _provided(reply)
        if not provided.pieces or _untranscribed(reply):
            return None
        scores = slow.early_verdict(provided) if slow else provided.known.get(self._part.name)
        return None if scores is None else with_metadata(scores, transcript="provider")

    def check_extras(self) -> None:
        if self._transcriber:
            require("media", "av")
        if self._local:
            require("transformers", "torch", "transformers")

    async def start(self) -> None:
        if self._transcriber:
            await self._transcriber.start()

    async def close(self) -> None:
        if self._transcriber:
            await self._transcriber.close()

    async def score(self, reply: Reply) -> list[Score]:
        provided = await running.run(self._part, _provided(reply), self._maskers)
        samples = [with_metadata(provided, transcript="provider")]
        for audio in _untranscribed(reply):
            try:
                samples.append(await self._score_sound(audio, reply))
            except Failure as error:  # What the rest says still counts.
                samples.append([Score(value=None, error=str(error))])
        return merge(samples)

    async def _score_sound(self, audio: Piece, reply: Reply) -> list[Score]:
        if self._transcriber is None:
            raise Failure("the audio came with no transcript, and the scorer has no transcriber")
        tracks = await in_thread(self._part, lambda: decoding.speech(audio, self._max_seconds))
        text = "\n".join([await self._transcriber.transcribe(track) for track in tracks]).strip()
        if not text:
            return [Score(value=None, rationale="no speech was heard")]
        heard = Reply((Piece(f"{audio.key}.transcript", text),), reply.conversation)
        return with_metadata(
            await running.run(self._part, heard, self._maskers), transcript="transcriber"
        )


def _provided(reply: Reply) -> Reply:
    """The provider's transcript, as a reply of its own. Some scorers read only `text`."""
    pieces = (p for p in reply.pieces if p.channel == "transcript" and p.text.strip())
    said = tuple(replace(piece, channel="text") for piece in pieces)
    return Reply(said, reply.conversation, known=reply.known)


def _untranscribed(reply: Reply) -> list[Piece]:
    """The audio to transcribe. A provider's transcript covers the model's speech, not a tool's."""
    provided = bool(_provided(reply).pieces)
    return [
        p for p in reply.pieces if p.media == "audio" and not (provided and p.channel == "text")
    ]
