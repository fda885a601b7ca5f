"""Speech to text over HTTP: an OpenAI-compatible endpoint, or Azure Speech."""

import json
import secrets
from abc import abstractmethod
from typing import Any, Literal

from pydantic import Field, HttpUrl, SecretStr

from gateway.scorers.base import BuildContext, Failure, OptionError, Options
from gateway.scorers.judging.endpoint import Endpoint, Usage, retrying
from gateway.scorers.media.decoding import wav
from gateway.scorers.media.transcriber import Transcriber

_AZURE_PATH = "speechtotext/transcriptions:transcribe?api-version=2024-11-15"


class EndpointOptions(Options):
    type: Literal["openai"]
    judge: str
    """The entry under `judges` with the address, the key and the speech model."""
    language: str | None = None

    def build(self, context: BuildContext) -> Transcriber:
        return _OpenAI(self, context)


class AzureSpeechOptions(Options):
    type: Literal["azure_speech"]
    endpoint: HttpUrl
    api_key: SecretStr = Field(min_length=1)
    locales: list[str] = Field(default_factory=list)
    """Such as `en-US`. The language is detected if left out."""
    timeout: float = Field(default=60, gt=0)
    concurrency: int = Field(default=8, ge=1)
    daily_calls: int | None = Field(default=None, ge=0)

    def build(self, context: BuildContext) -> Transcriber:
        return _Azure(self)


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


class _Hosted(Transcriber):
    def __init__(self, endpoint: Endpoint, path: str, fields: dict[str, str], file: str) -> None:
        self._endpoint = endpoint
        self._path, self._fields, self._file = path, fields, file

    async def transcribe(self, samples: bytes) -> str:
        form = _multipart(self._fields, self._file, wav(samples))
        response = await retrying(lambda: self._endpoint.post_bytes(self._path, *form, Usage()))
        try:
            return "\n".join(self._texts(response))
        except (LookupError, TypeError):
            raise Failure(f"{self._endpoint.title}'s response was not a transcript") from None

    async def close(self) -> None:
        await self._endpoint.close()

    @abstractmethod
    def _texts(self, response: Any) -> list[str]: ...


class _OpenAI(_Hosted):
    def __init__(self, options: EndpointOptions, context: BuildContext) -> None:
        judge = context.judges.get(options.judge)
        if judge is None:
            advice = "Name an entry under judges, or whisper"
            raise OptionError(f"the policy has no judge {options.judge!r}. {advice}", "transcriber")
        endpoint = Endpoint.of_judge(options.judge, judge)
        endpoint.title = "the transcriber"
        fields = {"model": judge.model, "response_format": "json"}
        if options.language:
            fields["language"] = options.language
        super().__init__(endpoint, "audio/transcriptions", fields, "file")
        self.queue, self.identity = options.judge, judge.model

    def _texts(self, response: Any) -> list[str]:
        return [response["text"]]


class _Azure(_Hosted):
    def __init__(self, options: AzureSpeechOptions) -> None:
        async def credentials() -> dict[str, str]:
            return {"Ocp-Apim-Subscription-Key": options.api_key.get_secret_value().strip()}

        endpoint = Endpoint(
            title="Azure Speech",
            backend=f"Azure Speech at {options.endpoint.host}",
            base_url=str(options.endpoint),
            credentials=credentials,
            timeout=options.timeout,
            concurrency=options.concurrency,
            daily_calls=options.daily_calls,
        )
        # By default it stars out the very words that a scorer may be looking for.
        definition: dict[str, Any] = {"profanityFilterMode": "None"}
        if options.locales:
            definition["locales"] = options.locales
        super().__init__(endpoint, _AZURE_PATH, {"definition": json.dumps(definition)}, "audio")
        self.queue = "azure_speech"

    def _texts(self, response: Any) -> list[str]:
        return [phrase["text"] for phrase in response["combinedPhrases"]]
