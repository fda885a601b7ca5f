"""Bearer tokens from Microsoft Entra ID."""

import asyncio
import importlib
import time
from typing import Any

from gateway.scorers.base import Failure
from gateway.scorers.extras import require

SCOPE = "https://cognitiveservices.azure.com/.default"
MARGIN = 300
"""Seconds before its expiry at which a token is renewed."""


class Entra:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._token: Any = None
        self._renewing = asyncio.Lock()

    async def headers(self) -> dict[str, str]:
        async with self._renewing:
            if self._token is None or self._token.expires_on - MARGIN < time.time():
                self._token = await self._sign_in()
        return {"Authorization": f"Bearer {self._token.token}"}

    def reset(self) -> None:
        """A lock belongs to one event loop, and the scorer may be used again on another."""
        self._renewing = asyncio.Lock()

    async def _sign_in(self) -> Any:
        require("azure", "azure.identity")
        identity = await asyncio.to_thread(importlib.import_module, "azure.identity.aio")
        try:
            async with asyncio.timeout(self._timeout), identity.DefaultAzureCredential() as source:
                return await source.get_token(SCOPE)
        except Exception as error:  # Its message can name tenants and accounts.
            raise Failure(
                f"Entra ID gave no token ({type(error).__name__}): sign in, or set api_key"
            ) from None
