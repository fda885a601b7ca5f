"""The demo's apps, which call the assistant through the gateway."""

import asyncio
import json
import random
from contextlib import AbstractAsyncContextManager, suppress

import aiohttp

from gateway.cli.demo.script import APPS, SCENES, SYSTEM_PROMPT, Scene

_OPENING_BURST = 40
"""Exchanges sent quickly, so that the page has something to show when it opens."""
_MEAN_GAP_SECONDS = 0.6
_UNREADABLE_EVERY = 35


class DemoApps:
    """Sends the scenes' questions through the gateway, each with its app's token."""

    def __init__(self, session: aiohttp.ClientSession, base_url: str, tokens: dict[str, str]):
        self._session, self._base_url, self._tokens = session, base_url, tokens

    async def ask(self, scene: Scene) -> tuple[str, str]:
        """The text that the app received, and the event's id."""
        async with self._post(scene.app, "chat/completions", _chat(scene, True)) as response:
            chunks = [json.loads(line[5:]) async for line in response.content if b"{" in line]
        text = "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks)
        return text, response.headers["x-scoregate-id"]

    async def keep_busy(self) -> None:
        """Send random scenes until cancelled."""
        weights = [scene.weight for scene in SCENES]
        opening = random.sample(SCENES, len(SCENES))
        sent = 0
        while True:
            sent += 1
            if sent % _UNREADABLE_EVERY == 0:
                await self._send("storefront", "catalogue/print", {"query": "tent"})
            else:
                scene = opening.pop() if opening else random.choices(SCENES, weights)[0]
                body = _chat(scene, stream=random.random() < 0.6)
                await self._send(scene.app, "chat/completions", body)
            if sent > _OPENING_BURST:
                await asyncio.sleep(random.uniform(0, 2 * _MEAN_GAP_SECONDS))

    async def _send(self, app: str, path: str, body: object) -> None:
        with suppress(aiohttp.ClientError):  # The console shows what went wrong.
            async with self._post(app, path, body) as response:
                await response.read()

    def _post(
        self, app: str, path: str, body: object
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        headers = {"x-scoregate-token": self._tokens[app]}
        return self._session.post(f"{self._base_url}/{path}", json=body, headers=headers)


def _chat(scene: Scene, stream: bool) -> dict[str, object]:
    messages = [
        {"role": "system", "content": SYSTEM_PROMPT},
        {"role": "user", "content": scene.question},
    ]
    return {"model": random.choice(APPS[scene.app]), "stream": stream, "messages": messages}
