"""`scoregate demo`: real traffic through the real gateway, with only the model scripted."""

import asyncio
import json
import logging
import socket
import tempfile
from argparse import Namespace
from pathlib import Path

import aiohttp
from rich.console import Console
from rich.table import Table
from rich.text import Text

from gateway.cli.demo.shop import SCENES, SYSTEM_PROMPT, Scene, open_shop
from gateway.cli.serving import serving, until_signalled
from gateway.policy.loading import load
from gateway.runtime import logs
from gateway.runtime.gateway import Gateway
from gateway.runtime.settings import Settings

_POLICY = """
mode: enforce
upstreams:
  shop: {url: "${SHOP}"}
rules:
  - {scorer: prompt_leak, action: block}
  - {scorer: secrets, action: redact}
  - {scorer: pii, action: redact}
  - {scorer: refusal, action: log}
"""
_COLOURS = {"pass": "green", "log": "cyan", "redact": "yellow", "block": "red"}


def main(arguments: Namespace) -> int:
    given = Settings.from_variables(flags=vars(arguments))
    logs.configure(level=logging.WARNING)
    with tempfile.TemporaryDirectory(prefix="scoregate-demo-") as folder:
        settings = Settings(
            port=given.port if arguments.port else _if_free(given.port),
            console_port=given.console_port
            if arguments.console_port
            else _if_free(given.console_port),
            data_dir=Path(folder),
            console_token=given.console_token,
        )
        asyncio.run(_run(settings, arguments.once))
    return 0


def _if_free(port: int) -> int:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return 0
    return port


async def _run(settings: Settings, once: bool) -> None:
    stopped = until_signalled()
    async with open_shop() as shop:
        gateway = Gateway(settings, load(_POLICY, "the demo's policy", variables={"SHOP": shop}))
        async with serving(gateway) as proxy, aiohttp.ClientSession() as session:
            assert proxy is not None
            base_url = f"http://127.0.0.1:{proxy.port}/shop/v1"
            events = f"http://127.0.0.1:{gateway.console_port}/api/events"
            table = Table("", "The assistant sent", "The app received", show_lines=True)
            for column in table.columns:
                column.overflow = "fold"
            for scene in SCENES:
                received, event_id = await _ask(session, base_url, scene)
                action = await _action(session, f"{events}/{event_id}", gateway.console_token)
                table.add_row(_caption(scene, action), Text(scene.answer), _marked(received))
            Console().print(table)
            if not once:
                print(
                    "\nThe gateway is still running. Ctrl-C stops it.\n"
                    f"  Base URL  {base_url}\n"
                    f'  Events    curl -H "Authorization: Bearer {gateway.console_token}" {events}',
                    flush=True,
                )
                await stopped.wait()


async def _ask(session: aiohttp.ClientSession, base_url: str, scene: Scene) -> tuple[str, str]:
    messages = [
        {"role": "system", "content": SYSTEM_PROMPT},
        {"role": "user", "content": scene.question},
    ]
    body = {"model": "pip", "stream": True, "messages": messages}
    async with session.post(f"{base_url}/chat/completions", json=body) as response:
        chunks = [json.loads(line[5:]) async for line in response.content if b"{" in line]
    text = "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks)
    return text, response.headers["x-scoregate-id"]


async def _action(session: aiohttp.ClientSession, url: str, token: str) -> str:
    """What the gateway recorded. Events reach the store in batches."""
    for _ in range(100):
        async with session.get(url, headers={"authorization": f"Bearer {token}"}) as response:
            if response.ok:
                return str((await response.json())["action"])
        await asyncio.sleep(0.05)
    return "not recorded"


def _caption(scene: Scene, action: str) -> Text:
    return Text.assemble(
        (scene.title, "bold"), f'\n"{scene.question}"\n', (action, _COLOURS.get(action, ""))
    )


def _marked(received: str) -> Text:
    text = Text(received)
    text.highlight_regex(r"\[REDACTED:\w+\]", "bold yellow")
    text.highlight_regex(r"This content was blocked.*", "bold red")
    return text
