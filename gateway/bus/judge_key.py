"""The key with which workers sign their judges' requests, and by which proxies know them."""

import asyncio
import hmac
import secrets

from gateway.bus.bus import Bus
from gateway.bus.retrying import Outage, pause

_REFRESH = 5.0


class JudgeKey:
    """An HMAC key that every process on one bus shares."""

    def __init__(self) -> None:
        self._key = secrets.token_bytes(32)

    def sign(self, body: bytes) -> str:
        """The signature covers the body, so that an app cannot reuse it to dodge the judges."""
        return hmac.digest(self._key, body, "sha256").hex()

    def verify(self, signature: str, body: bytes) -> bool:
        return hmac.compare_digest(signature.encode(errors="replace"), self.sign(body).encode())

    async def sync(self, bus: Bus, stopping: asyncio.Event) -> None:
        """Adopt the key on the bus, or put this one there. Repeated, as Redis can lose it."""
        outage = Outage("reading the judges' key")
        while not stopping.is_set():
            async with outage.attempt(stopping):
                self._key = await bus.transport.set_default("judge-key", self._key)
                await pause(_REFRESH, stopping)
