"""The key with which workers sign their judges' requests, and by which proxies know them."""

import asyncio
import hmac
import secrets

from gateway.bus.bus import Bus
from gateway.bus.retrying import Outage, pause

_REFRESH = 5.0


class JudgeKey:
    def __init__(self) -> None:
        self._key = secrets.token_bytes(32)

    def sign(self, body: bytes) -> str:
        """It covers the body, so that an app cannot reuse it to dodge the judges."""
        return hmac.digest(self._key, body, "sha256").hex()

    def verify(self, signature: str, body: bytes) -> bool:
        return hmac.compare_digest(signature.encode(errors="replace"), self.sign(body).encode())

    async def agree(self, bus: Bus, stopping: asyncio.Event) -> None:
        """Again and again, since Redis can come back empty."""
        outage = Outage("reading the judges' key")
        while not stopping.is_set():
            async with outage.attempt(stopping):
                self._key = await bus.transport.agree("judge-key", self._key)
                await pause(_REFRESH, stopping)
