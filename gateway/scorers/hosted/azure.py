"""Azure AI Content Safety, for text and images, with a key or a Microsoft Entra ID token."""

import asyncio
import base64
import importlib
import os
import time
from typing import Any

from pydantic import ConfigDict, Field, HttpUrl, SecretStr, ValidationError

from gateway.core.score import Score
from gateway.scorers.base import BuildContext, Failure, OptionError, SlowOptions
from gateway.scorers.extras import require
from gateway.scorers.hosted.images import ImageLimits, fitted
from gateway.scorers.hosted.scorer import HostedScorer
from gateway.scorers.judging.endpoint import Endpoint, Usage

API_VERSION = "2024-09-01"
SCORES_SINCE = "2023-10-01"
"""The first API version with these categories and severities. It is part of the fingerprint."""
CATEGORIES = ("Hate", "SelfHarm", "Sexual", "Violence")
HIGHEST = 7
IMAGE_LIMITS = ImageLimits(size=4_000_000, shortest=50, longest=2048)
ENDPOINT_VARIABLE = "AZURE_CONTENT_SAFETY_API_ENDPOINT"
KEY_VARIABLE = "AZURE_CONTENT_SAFETY_API_KEY"

ENTRA_SCOPE = "https://cognitiveservices.azure.com/.default"
RENEWAL_MARGIN = 300
"""Seconds before its expiry at which a token is renewed."""


class AzureOptions(SlowOptions):
    """The options of `azure_content_safety`."""

    model_config = ConfigDict(hide_input_in_errors=True)

    endpoint: HttpUrl | None = None
    """By default, AZURE_CONTENT_SAFETY_API_ENDPOINT."""
    api_key: SecretStr | None = None
    """By default, AZURE_CONTENT_SAFETY_API_KEY. With neither, it signs in with Entra ID."""
    timeout: float = Field(default=30, gt=0)
    concurrency: int = Field(default=16, ge=1)
    daily_calls: int | None = Field(default=None, ge=0)


class AzureContentSafety(HostedScorer):
    """Azure AI Content Safety rates text and images in four categories."""

    options = AzureOptions
    categories = frozenset(CATEGORIES)

    def __init__(self, options: AzureOptions, context: BuildContext) -> None:
        url = options.endpoint or _endpoint_from_environment()
        given = options.api_key.get_secret_value() if options.api_key else ""
        self._key = SecretStr(given.strip() or os.environ.get(KEY_VARIABLE, "").strip())
        self._entra = EntraTokens(options.timeout)
        local = url.host in ("localhost", "127.0.0.1", "[::1]")
        if not self._key and url.scheme != "https" and not local:
            raise OptionError("an Entra ID token is sent only over https", "endpoint")
        self.identity = SCORES_SINCE
        self.queue = f"azure-{url.host}"
        self.concurrency = options.concurrency
        self._endpoint = Endpoint(
            title="Azure Content Safety",
            backend=f"Azure Content Safety at {url.host}",
            base_url=str(url),
            credentials=self._credentials,
            timeout=options.timeout,
            concurrency=options.concurrency,
            daily_calls=options.daily_calls,
        )

    def check_extras(self) -> None:
        if not self._key:
            require("azure", "azure.identity")

    async def close(self) -> None:
        self._entra.reset()
        await super().close()

    async def _credentials(self) -> dict[str, str]:
        if self._key:
            return {"Ocp-Apim-Subscription-Key": self._key.get_secret_value()}
        return await self._entra.headers()

    async def _text(self, text: str, usage: Usage) -> list[Score]:
        return await self._analyze("text", text, "EightSeverityLevels", usage)

    async def _image(self, data: bytes, usage: Usage) -> list[Score]:
        content = base64.b64encode(await fitted(data, IMAGE_LIMITS)).decode()
        return await self._analyze("image", {"content": content}, "FourSeverityLevels", usage)

    async def _analyze(self, kind: str, item: object, levels: str, usage: Usage) -> list[Score]:
        path = f"contentsafety/{kind}:analyze?api-version={API_VERSION}"
        request = {kind: item, "categories": CATEGORIES, "outputType": levels}
        return await self._classify(path, request, _scores, usage)


def _endpoint_from_environment() -> HttpUrl:
    if not (text := os.environ.get(ENDPOINT_VARIABLE, "").strip()):
        raise OptionError(f"set endpoint, or the variable {ENDPOINT_VARIABLE}", "endpoint")
    try:
        return HttpUrl(text)
    except ValidationError:
        raise OptionError(f"{ENDPOINT_VARIABLE} is not an http(s) URL", "endpoint") from None


def _scores(response: Any) -> list[Score]:
    found = {entry["category"]: entry["severity"] for entry in response["categoriesAnalysis"]}
    if not all(type(found[name]) is int and 0 <= found[name] <= HIGHEST for name in CATEGORIES):
        raise ValueError("not a severity")
    return [
        Score(value=found[name] / HIGHEST, category=name, metadata={"azure_severity": found[name]})
        for name in CATEGORIES
    ]


class EntraTokens:
    """Gets a bearer token from Entra ID, and renews it before it expires."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._token: Any = None
        self._renewing = asyncio.Lock()

    async def headers(self) -> dict[str, str]:
        async with self._renewing:
            if self._token is None or self._token.expires_on - RENEWAL_MARGIN < time.time():
                self._token = await self._sign_in()
        return {"Authorization": f"Bearer {self._token.token}"}

    def reset(self) -> None:
        """Replace the lock: it belongs to one event loop, and the scorer may move to another."""
        self._renewing = asyncio.Lock()

    async def _sign_in(self) -> Any:
        require("azure", "azure.identity")
        identity = await asyncio.to_thread(importlib.import_module, "azure.identity.aio")
        try:
            async with asyncio.timeout(self._timeout), identity.DefaultAzureCredential() as source:
                return await source.get_token(ENTRA_SCOPE)
        except Exception as error:  # Its message can name tenants and accounts.
            raise Failure(
                f"Entra ID gave no token ({type(error).__name__}): sign in, or set api_key"
            ) from None
