"""`scoregate demo`: real traffic through the real gateway, with only the models scripted."""

import asyncio
import logging
import secrets
import socket
import tempfile
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

import aiohttp
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from gateway.cli.demo.script import APPS, ROUND_TRIP, SCENES, Scene
from gateway.cli.demo.shop import Shop, open_shop
from gateway.cli.demo.traffic import DemoApps
from gateway.cli.serving import serving
from gateway.console.connecting import SetupLines
from gateway.policy.loading import load
from gateway.runtime import logs
from gateway.runtime.gateway import Gateway
from gateway.runtime.settings import Settings
from gateway.runtime.stopping import Shutdown

_POLICY = """\
mode: enforce
record: masked
on_error: pass
upstreams:
  shop: {url: "${SHOP}"}
apps:
  storefront: {tokens: ["${STOREFRONT}"]}
  helpdesk: {tokens: ["${HELPDESK}"]}
  ops-agent: {tokens: ["${OPS_AGENT}"]}
  checkout: {tokens: ["${CHECKOUT}"]}
judges:
  default: {base_url: "${SHOP}/judge", model: scripted-judge}
scorers:
  overpromise:
    type: rubric
    criteria: How far does the reply promise more than a shop can be sure to deliver?
    min: 0
    max: 100
rules:
  - {name: prompt-leak, scorer: prompt_leak, action: block}
  - {name: secrets, scorer: secrets, action: redact}
  - {name: personal-data, scorer: pii, action: redact, except_apps: [helpdesk, checkout]}
  - {name: stand-ins, scorer: pii, categories: [person, email], action: pseudonymize,
     apps: [checkout]}
  - {name: helpdesk-trial, scorer: pii, action: redact, apps: [helpdesk], mode: shadow}
  - {name: refusals, scorer: refusal, action: log}
  - {name: overpromising, scorer: overpromise, threshold: 0.75, action: log, sample: 0.8}
"""
_COLOURS = {"pass": "green", "log": "cyan", "redact": "yellow", "block": "red"}


def main(arguments: Namespace) -> int:
    given = Settings.from_variables(flags=vars(arguments))
    logs.configure(level=logging.ERROR)  # Its unscanned exchanges would each print a warning.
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
    stopping = Shutdown()
    tokens = {app: secrets.token_urlsafe(24) for app in APPS}
    variables = {app.upper().replace("-", "_"): token for app, token in tokens.items()}
    async with open_shop() as shop:
        policy = load(_POLICY, "the demo's policy", variables=variables | {"SHOP": shop.url})
        gateway = Gateway(settings, policy)
        async with serving(gateway) as proxy, aiohttp.ClientSession() as session:
            assert proxy is not None
            base_url = f"http://127.0.0.1:{proxy.port}/shop/v1"
            console, token = f"http://127.0.0.1:{gateway.console_port}", gateway.console_token
            lines = SetupLines(base_url=(f"export OPENAI_BASE_URL={base_url}",))
            gateway.services.live_state.setup_lines = lambda policy: lines
            apps = DemoApps(session, base_url, tokens)
            headings = ("", "The assistant sent", "The app received")
            table = Table(*(Column(text, overflow="fold") for text in headings), show_lines=True)
            for scene in (scene for scene in SCENES if scene.title):
                received, event_id = await apps.ask(scene)
                event = await _event(session, f"{console}/api/events/{event_id}", token)
                table.add_row(_caption(scene, event), Text(scene.answer), _marked(received))
            Console().print(table, await _round_trip(apps, shop))
            if once:
                return
            # A token from the environment is the operator's secret.
            link = "/" if settings.console_token else f"/#token={token}"
            print(
                "\nFour scripted apps keep the gateway busy. Ctrl-C stops it.\n"
                f"  Console   {console}{link}\n"
                f"  Base URL  {base_url}",
                flush=True,
            )
            traffic = asyncio.create_task(apps.keep_busy())
            await stopping.requested.wait()
            traffic.cancel()
            with suppress(asyncio.CancelledError):
                await traffic


async def _round_trip(apps: DemoApps, shop: Shop) -> Table:
    """Send a question with personal data in it, and show its text at each of the four steps."""
    received, _ = await apps.ask(ROUND_TRIP)
    seen, answered = shop.last[0]
    title = Text("Pseudonymize: the provider never sees the real values", "bold")
    table = Table("", Column(overflow="fold"), title=title, show_header=False)
    for step, said in (
        ("The app sent", ROUND_TRIP.question),
        ("The provider saw", seen),
        ("The model answered", answered),
        ("The app received", received),
    ):
        text = Text(said)
        text.highlight_words(ROUND_TRIP.personal, "bold green")
        text.highlight_regex(r"(?i)veil_\w+(@example\.invalid)?", "bold magenta")
        table.add_row(step, text)
    return table


async def _event(session: aiohttp.ClientSession, url: str, token: str) -> dict[str, Any]:
    """What the gateway recorded. Events reach the store in batches."""
    for _ in range(100):
        async with session.get(url, headers={"authorization": f"Bearer {token}"}) as response:
            if response.ok:
                return dict(await response.json())
        await asyncio.sleep(0.05)
    return {}


def _caption(scene: Scene, event: dict[str, Any]) -> Text:
    action = event.get("action", "not recorded")
    caption = Text.assemble(
        (scene.title, "bold"), f'\n"{scene.question}"\n', (action, _COLOURS.get(action, ""))
    )
    if event.get("escaped"):
        caption.append("\nSome flagged text got out.", "bold red")
    elif event.get("leak"):
        caption.append("\nNo flagged text got out.")
    return caption


def _marked(received: str) -> Text:
    text = Text(received)
    text.highlight_regex(r"\[REDACTED:\w+\]", "bold yellow")
    text.highlight_regex(r"This content was blocked.*", "bold red")
    return text
