"""Speech to text: a local Whisper model, an OpenAI-compatible endpoint, or Azure Speech."""

import json
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field, HttpUrl, SecretStr

from gateway.scorers.base import BuildContext, Failure, OptionError, Options
from gateway.scorers.judging.endpoint import Endpoint, Usage, retrying
from gateway.scorers.local.hub import Device, ModelSource, locate
from gateway.scorers.local.runner import shared
from gateway.scorers.local.torch_models import load, torch_device
from gateway.scorers.media.decoding import RATE, wav

TINY = "openai/whisper-tiny"
TINY_REVISION = "169d4a4341b33bc18d8881c4b69c2e104e1cc0af"
_SECOND = 2 * RATE
_WINDOW = 30 * _SECOND
"""The bytes of speech that the model takes at once."""
_OVERLAP = 8 * _SECOND
"""The bytes that windows share, so that a phrase cut by one is whole in the next."""
_FILES = (
    *("generation_config.json", "preprocessor_config.json", "processor_config.json"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.json", "merges.txt", "normalizer.json"),
)

_AZURE_PATH = "speechtotext/transcriptions:transcribe?api-version=2024-11-15"


class Transcriber(ABC):
    """Converts speech to text for the `audio` scorer, whose jobs then use its `queue`."""

    queue: str
    identity: str = ""
    """Text for the fingerprint: what decides the transcripts besides the options."""

    async def start(self) -> None:  # noqa: B027
        """Load and warm up. Raises `Failure`."""

    async def close(self) -> None:  # noqa: B027
        """Release connections. The transcriber may be used again."""

    @abstractmethod
    async def transcribe(self, samples: bytes) -> str:
        """Return the text of one track from `decoding.speech`. Raises `Failure`."""


class WhisperOptions(Options):
    """The options of the Whisper transcriber."""

    type: Literal["whisper"]
    model: str = TINY
    """A hub name, or a ./folder."""
    revision: str | None = None
    device: Device = "auto"
    language: str | None = None
    """Such as `en`. It is detected if left out."""

    def build(self, context: BuildContext) -> Transcriber:
        return Whisper(self, context)


class Whisper(Transcriber):
    """Cuts speech into overlapping windows, and gives them to the shared model."""

    def __init__(self, options: WhisperOptions, context: BuildContext) -> None:
        revision = options.revision or (TINY_REVISION if options.model == TINY else None)
        try:
            source = locate(options.model, revision, context.folder, "model")
        except OptionError as error:
            raise OptionError(str(error), "transcriber", "model") from None
        self._runner = shared(
            options.model, _WhisperModel, source, options.device, options.language
        )
        self.queue, self.identity = "whisper", revision or ""

    async def start(self) -> None:
        await self._runner.model()

    async def transcribe(self, samples: bytes) -> str:
        starts = range(0, max(len(samples) - _OVERLAP, 1), _WINDOW - _OVERLAP)
        windows = [samples[start : start + _WINDOW] for start in starts]
        # Given silence, Whisper makes words up.
        return "\n".join(await self._runner.infer([w for w in windows if w.strip(b"\0")]))


class _WhisperModel:
    """The loaded model, which a `Runner` calls with batches of windows."""

    def __init__(self, source: ModelSource, device: Device, language: str | None) -> None:
        self._device = torch_device(device)
        import transformers

        folder = source.first("config.json").parent
        source.first("model.safetensors", advice=". Pickled weights are never loaded")
        for name in _FILES:
            source.file(name)
        transformers.logging.set_verbosity_error()  # It warns of its own defaults on each call.
        model = load(source, folder, "WhisperForConditionalGeneration", "Whisper model")
        self._model = model.to(self._device)
        self._processor = transformers.WhisperProcessor.from_pretrained(
            folder, local_files_only=True
        )
        multilingual = getattr(model.generation_config, "is_multilingual", False)
        self._task = {"task": "transcribe", "language": language} if multilingual else {}
        self.infer([bytes(_SECOND)])

    def infer(self, batch: Sequence[bytes]) -> list[str]:
        import numpy
        import torch

        sounds = [numpy.frombuffer(window, "<i2").astype("float32") / 32768 for window in batch]
        heard = self._processor(sounds, sampling_rate=RATE, return_tensors="pt")
        with torch.inference_mode():
            # With timestamps it goes on past a pause, where it would otherwise stop.
            ids = self._model.generate(
                heard.input_features.to(self._device), return_timestamps=True, **self._task
            )
        return [
            text.strip() for text in self._processor.batch_decode(ids, skip_special_tokens=True)
        ]


class EndpointOptions(Options):
    """The options of an OpenAI-compatible transcriber."""

    type: Literal["openai"]
    judge: str
    """The entry under `judges` with the address, the key and the speech model."""
    language: str | None = None

    def build(self, context: BuildContext) -> Transcriber:
        """Return a transcriber that calls `audio/transcriptions` at the judge's address."""
        judge = context.judges.get(self.judge)
        if judge is None:
            advice = "Name an entry under judges, or whisper"
            raise OptionError(f"the policy has no judge {self.judge!r}. {advice}", "transcriber")
        endpoint = Endpoint.of_judge(self.judge, judge)
        endpoint.title = "the transcriber"
        fields = {"model": judge.model, "response_format": "json"}
        if self.language:
            fields["language"] = self.language
        return _HostedTranscriber(
            endpoint, "audio/transcriptions", fields, "file", _text, self.judge, judge.model
        )


def _text(response: Any) -> list[str]:
    return [response["text"]]


class AzureSpeechOptions(Options):
    """The options of the Azure Speech transcriber."""

    type: Literal["azure_speech"]
    endpoint: HttpUrl
    api_key: SecretStr = Field(min_length=1)
    locales: list[str] = Field(default_factory=list)
    """Such as `en-US`. The language is detected if left out."""
    timeout: float = Field(default=60, gt=0)
    concurrency: int = Field(default=8, ge=1)
    daily_calls: int | None = Field(default=None, ge=0)

    def build(self, context: BuildContext) -> Transcriber:
        """Return a transcriber that calls Azure Speech's fast transcription API."""

        async def credentials() -> dict[str, str]:
            return {"Ocp-Apim-Subscription-Key": self.api_key.get_secret_value().strip()}

        endpoint = Endpoint(
            title="Azure Speech",
            backend=f"Azure Speech at {self.endpoint.host}",
            base_url=str(self.endpoint),
            credentials=credentials,
            timeout=self.timeout,
            concurrency=self.concurrency,
            daily_calls=self.daily_calls,
        )
        # By default it stars out the very words that a scorer may be looking for.
        definition: dict[str, Any] = {"profanityFilterMode": "None"}
        if self.locales:
            definition["locales"] = self.locales
        fields = {"definition": json.dumps(definition)}
        return _HostedTranscriber(endpoint, _AZURE_PATH, fields, "audio", _phrases, "azure_speech")


def _phrases(response: Any) -> list[str]:
    return [phrase["text"] for phrase in response["combinedPhrases"]]


def _multipart(fields: dict[str, str], name: str, sound: bytes) -> tuple[bytes, str]:
    """The body and content type of a form that holds `fields`, and a WAV file under `name`."""
    boundary = secrets.token_hex(16)
    parts = [(f'name="{key}"', value.encode()) for key, value in fields.items()]
    parts.append((f'name="{name}"; filename="speech.wav"\r\nContent-Type: audio/wav', sound))
    body = b"".join(
        f"--{boundary}\r\nContent-Disposition: form-data; {head}\r\n\r\n".encode() + data + b"\r\n"
        for head, data in parts
    )
    return body + f"--{boundary}--\r\n".encode(), f"multipart/form-data; boundary={boundary}"


@dataclass(repr=False, eq=False)
class _HostedTranscriber(Transcriber):
    """Uploads speech as a WAV file. `texts` finds the text in the response."""

    endpoint: Endpoint
    path: str
    fields: dict[str, str]
    file: str
    texts: Callable[[Any], list[str]]
    queue: str
    identity: str = ""

    async def transcribe(self, samples: bytes) -> str:
        form = _multipart(self.fields, self.file, wav(samples))
        response = await retrying(lambda: self.endpoint.post_bytes(self.path, *form, Usage()))
        try:
            return "\n".join(self.texts(response))
        except (LookupError, TypeError):
            raise Failure(f"{self.endpoint.title}'s response was not a transcript") from None

    async def close(self) -> None:
        await self.endpoint.close()
