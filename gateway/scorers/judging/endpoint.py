"""HTTP calls to a scorer's backend, within its quota. No error quotes a key, a URL or a body."""

import asyncio
import io
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from gateway.core.backoff import backoff, retry_after
from gateway.scorers.base import Failure
from gateway.scorers.judging.settings import JudgeSettings
from gateway.scorers.quota import quota

if TYPE_CHECKING:
    import aiohttp

CALLS = 3
"""The most calls for one question, whatever made the earlier ones fail."""
BACKOFF = 0.5
MAX_RETRY_AFTER = 60
MAX_RESPONSE_BYTES = 1 << 20
MAX_COMPLAINT_BYTES = 1 << 14

type Credentials = Callable[[], Awaitable[dict[str, str]]]


@dataclass(slots=True)
class Usage:
    """The calls and tokens that scoring one reply has spent."""

    input_tokens: int = 0
    output_tokens: int = 0
    calls: int = 0

    def count(self, response: Any) -> None:
        usage = response.get("usage") if isinstance(response, dict) else None
        if isinstance(usage, dict):
            self.input_tokens += _tokens(usage.get("prompt_tokens"))
            self.output_tokens += _tokens(usage.get("completion_tokens"))


def _tokens(count: object) -> int:
    return count if type(count) is int and 0 <= count < 2**31 else 0


class RetryableError(Failure):
    """Another call may succeed, `wait` seconds from now at the soonest."""

    def __init__(self, message: str, wait: float = 0) -> None:
        super().__init__(message)
        self.wait = wait


class Rejected(Failure):
    """The backend objects to the request. Its `complaint` can quote anything: never store it."""

    def __init__(self, message: str, complaint: str) -> None:
        super().__init__(message)
        self.complaint = complaint


async def retrying[T](attempt: Callable[[], Awaitable[T]]) -> T:
    """Repeat `attempt` while it raises `RetryableError`. No quota slot is held in between."""
    call, delays = 1, backoff(BACKOFF, jitter=0.5)
    while True:
        try:
            return await attempt()
        except RetryableError as error:
            if error.wait > MAX_RETRY_AFTER:
                raise Failure(f"{error} and asked for a wait of {error.wait:,.0f} s") from None
            if call == CALLS:
                raise Failure(f"{error} ({CALLS} calls)") from None
            await asyncio.sleep(max(next(delays), error.wait))
        call += 1


@dataclass(kw_only=True, repr=False, eq=False)
class Endpoint:
    """A backend's URL, credentials and limits, and the HTTP session that calls it."""

    title: str
    """The endpoint's name in error messages."""
    backend: str
    """Endpoints with the same `backend` share a concurrency limit and a daily budget."""
    base_url: str
    credentials: Credentials
    timeout: float
    concurrency: int
    daily_calls: int | None
    _session: "aiohttp.ClientSession | None" = None

    @classmethod
    def of_judge(cls, name: str, judge: JudgeSettings) -> "Endpoint":
        async def credentials() -> dict[str, str]:
            key = judge.api_key.get_secret_value().strip() if judge.api_key else ""
            return {"Authorization": f"Bearer {key}"} if key else {}

        return cls(
            title="the judge",
            backend=f"judge {name}",
            base_url=str(judge.base_url),
            credentials=credentials,
            timeout=judge.timeout,
            concurrency=judge.concurrency,
            daily_calls=judge.daily_calls,
        )

    async def post(self, path: str, request: Mapping[str, Any], usage: Usage) -> Any:
        """`post_bytes` with a JSON body."""
        return await self.post_bytes(path, json.dumps(request).encode(), "application/json", usage)

    async def post_bytes(self, path: str, body: bytes, content_type: str, usage: Usage) -> Any:
        """Make one call, and return its JSON. Raises `RetryableError`, `Rejected` or `Failure`."""
        base, added = urlsplit(self.base_url), urlsplit("/" + path)
        query = "&".join(filter(None, (base.query, added.query)))
        url = base._replace(path=base.path.rstrip("/") + added.path, query=query).geturl()
        headers = {"Content-Type": content_type} | await self.credentials()
        headers |= await quota.get().headers(body)
        async with quota.get().call(self.backend, self.concurrency, self.daily_calls):
            usage.calls += 1
            answer = await self._send(url, body, headers)
        try:
            response = json.loads(answer)
        except (ValueError, RecursionError):
            raise RetryableError(f"{self.title}'s response was not JSON") from None
        usage.count(response)
        return response

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    async def _send(self, url: str, body: bytes, headers: dict[str, str]) -> bytes:
        # Imported here, so that loading a policy does not pay for it.
        import aiohttp

        # Proxy variables are ignored: they may well point at Scoregate itself.
        self._session = self._session or aiohttp.ClientSession(
            trust_env=False,
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
            connector=aiohttp.TCPConnector(limit=0),  # The quota is the limit.
        )
        try:
            async with (
                asyncio.timeout(self.timeout),
                self._session.post(
                    url, data=io.BytesIO(body), headers=headers, allow_redirects=False
                ) as response,
            ):
                return await self._read(response)
        except TimeoutError:
            raise RetryableError(f"{self.title} gave no answer in {self.timeout:g} s") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise RetryableError(
                f"{self.title} could not be reached: {type(error).__name__}"
            ) from None

    async def _read(self, response: "aiohttp.ClientResponse") -> bytes:
        status = response.status
        if status == 200:
            if len(body := await _up_to(MAX_RESPONSE_BYTES, response)) > MAX_RESPONSE_BYTES:
                raise Failure(f"{self.title}'s response was too large")
            return body
        message = f"{self.title} answered HTTP {status}"
        if status in (400, 413, 422, 501):
            complaint = await _up_to(MAX_COMPLAINT_BYTES, response)
            raise Rejected(message, complaint.decode(errors="replace").lower())
        if status in (408, 429) or status >= 500:
            raise RetryableError(message, _wait(response.headers))
        raise Failure(message)


def _wait(headers: Mapping[str, str]) -> float:
    """The seconds that a response asks us to wait. The finer headers, in milliseconds, go first."""
    for name in ("retry-after-ms", "x-ms-retry-after-ms"):
        if milliseconds := retry_after(headers.get(name, "")):
            return milliseconds / 1000
    return retry_after(headers.get("retry-after", ""))


async def _up_to(limit: int, response: "aiohttp.ClientResponse") -> bytes:
    """The body, or enough of it to pass `limit`."""
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > limit:
            break
    return bytes(body)
