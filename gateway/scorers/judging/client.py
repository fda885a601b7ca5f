"""Calls to an OpenAI-compatible chat endpoint. No error quotes a key, a URL or a body."""

import asyncio
import json
import random
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from gateway.scorers.judging.prompt import BadAnswer
from gateway.scorers.judging.settings import JudgeSettings

if TYPE_CHECKING:
    import aiohttp

JUDGE_HEADER = "x-scoregate-judge"
CALLS = 3
"""For one question, whatever made the earlier ones fail."""
BACKOFF = 0.5
MAX_RETRY_AFTER = 30
MAX_RESPONSE_BYTES = 1 << 20


class JudgeError(Exception):
    """The message is safe to store."""

    def __init__(self, message: str, *, status: int | None = None, retry_after: int = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after

    @property
    def may_pass(self) -> bool:
        return self.status is None or self.status in (408, 429) or self.status >= 500


class JudgeClient:
    def __init__(self, settings: JudgeSettings) -> None:
        self._settings = settings
        url = urlsplit(str(settings.base_url))
        self._url = url._replace(path=url.path.rstrip("/") + "/chat/completions").geturl()
        self._headers = {JUDGE_HEADER: "1"}
        if settings.api_key and (key := settings.api_key.get_secret_value().strip()):
            self._headers["Authorization"] = f"Bearer {key}"
        self._session: aiohttp.ClientSession | None = None

    async def ask[T](self, instructions: str, material: str, read: Callable[[str], T]) -> T:
        """`read` raises `BadAnswer` to have the judge try again. Raises `JudgeError` in the end."""
        messages = [
            {"role": "system", "content": instructions},
            {"role": "user", "content": material},
        ]
        for call in range(1, CALLS + 1):
            try:
                answer = await self._complete(messages)
                return read(answer)
            except BadAnswer as reason:
                failure = f"the judge's answer was unusable: {reason}"
                messages += [
                    {"role": "assistant", "content": answer or "(nothing)"},
                    {"role": "user", "content": f"That was unusable: {reason}. Answer again."},
                ]
            except JudgeError as error:
                if not error.may_pass:
                    raise
                failure = str(error)
                if call < CALLS:
                    backoff = BACKOFF * 2 ** (call - 1) * random.uniform(1, 1.5)
                    await asyncio.sleep(max(backoff, error.retry_after))
        raise JudgeError(f"{failure} ({CALLS} calls)")

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    async def _complete(self, messages: list[dict[str, str]]) -> str:
        body = await self._post(
            {"model": self._settings.model, "messages": messages, "temperature": 0}
        )
        try:
            content = json.loads(body)["choices"][0]["message"].get("content")
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise JudgeError("the judge's response was not a chat completion") from None
        return content if isinstance(content, str) else ""

    async def _post(self, request: dict[str, Any]) -> bytearray:
        # Imported here, so that loading a policy does not pay for it.
        import aiohttp

        # Proxy variables are ignored: they may well point at Scoregate itself.
        self._session = self._session or aiohttp.ClientSession(
            trust_env=False, timeout=aiohttp.ClientTimeout(), cookie_jar=aiohttp.DummyCookieJar()
        )
        try:
            async with (
                asyncio.timeout(self._settings.timeout),
                self._session.post(
                    self._url, json=request, headers=self._headers, allow_redirects=False
                ) as response,
            ):
                return await _read(response)
        except TimeoutError:
            raise JudgeError(f"the judge gave no answer in {self._settings.timeout:g} s") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise JudgeError(f"the judge could not be reached: {type(error).__name__}") from None


async def _read(response: "aiohttp.ClientResponse") -> bytearray:
    if response.status != 200:
        asked = response.headers.get("Retry-After", "")
        raise JudgeError(
            f"the judge answered HTTP {response.status}",
            status=response.status,
            retry_after=min(int(asked), MAX_RETRY_AFTER) if asked.isdecimal() else 0,
        )
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > MAX_RESPONSE_BYTES:
            raise JudgeError("the judge's response was too large", status=response.status)
    return body
