"""`scoregate lockouts`: list or lift lockouts, through a running console's API."""

import asyncio
import json
from argparse import Namespace
from typing import Any
from urllib.parse import quote

import aiohttp

from gateway.policy.alerts import is_http_url
from gateway.runtime.settings import Settings, StartError

_TIMEOUT = 15


def main(arguments: Namespace) -> int:
    lifting = arguments.action == "lift"
    if lifting != bool(arguments.ids):
        raise StartError("give the ids to lift." if lifting else "only `lift` takes ids.")
    settings = Settings.from_variables(flags=vars(arguments))
    console = arguments.console or f"http://127.0.0.1:{settings.console_port}"
    if not is_http_url(console) or set(console) & set("@?#"):
        raise StartError("--console should be a plain URL, such as http://127.0.0.1:8081.")
    if not (token := settings.console_token or settings.console_read_token):
        raise StartError("set SCOREGATE_CONSOLE_TOKEN to the token that `scoregate run` showed.")
    url = f"{console.rstrip('/')}/api/lockouts"
    for lockout_id in dict.fromkeys(arguments.ids):
        asyncio.run(_ask("DELETE", f"{url}/{quote(lockout_id, safe='')}", token))
        result = {"id": lockout_id, "result": "lifted"}
        print(json.dumps(result) if arguments.json else f"{lockout_id} lifted")
    if not lifting:
        lockouts = asyncio.run(_ask("GET", url, token))
        for lockout in lockouts:
            print(json.dumps(lockout) if arguments.json else _described(lockout))
        if not (lockouts or arguments.json):
            print("Nobody is locked out.")
    return 0


async def _ask(method: str, url: str, token: str) -> Any:
    """Make one request. Returns the lockouts that it lists, if it lists any."""
    headers = {"Authorization": f"Bearer {token}"}
    try:
        # Proxy variables are ignored: they may well point at Scoregate itself.
        async with (
            asyncio.timeout(_TIMEOUT),
            aiohttp.ClientSession(trust_env=False) as session,
            session.request(method, url, headers=headers, allow_redirects=False) as response,
        ):
            if response.status == 204:
                return []
            if response.status == 401:
                raise StartError("the console does not accept SCOREGATE_CONSOLE_TOKEN.")
            answer = await response.json()
            if response.status != 200:
                raise StartError(f"{url} answered {response.status}: {answer['error']}.")
            return answer["lockouts"]
    except (aiohttp.ClientError, OSError, ValueError, LookupError, TypeError):
        raise StartError(
            f"no console answers at {url}: give --console or --console-port."
        ) from None


def _described(lockout: dict[str, Any]) -> str:
    # repr() keeps an id, which a caller chose, from acting on the terminal.
    who = f"{lockout['per']} {lockout['subject']!r}"
    parts = (
        lockout["id"],
        f"{who} in {lockout['app']}" if lockout["app"] else who,
        f"until {lockout['until'][:19]}Z",
        ", ".join(lockout["rules"]),
        "(shadow)" if lockout["shadow"] else "",
    )
    return "  ".join(filter(None, parts))
