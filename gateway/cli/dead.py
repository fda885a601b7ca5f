"""`scoregate dead`: list, retry or drop the messages that were set aside. It prints no job text."""

import asyncio
import json
import sys
from argparse import Namespace

from gateway.bus import dead
from gateway.bus.bus import FILE_NAME
from gateway.bus.embedded import EmbeddedTransport
from gateway.bus.transport import BusError, Transport
from gateway.runtime.policy_file import read_policy
from gateway.runtime.settings import Settings, StartError


def main(arguments: Namespace) -> int:
    if arguments.action != "list" and bool(arguments.ids) == arguments.all:
        raise StartError(f"give the ids to {arguments.action}, or else --all.")
    try:
        return asyncio.run(_run(arguments))
    except (BusError, ValueError) as error:
        raise StartError(str(error)) from None


def _open(settings: Settings) -> Transport:
    policy = read_policy(settings.config, preset=settings.preset)
    if policy.redis_url:
        from gateway.bus.redis_streams import RedisTransport

        return RedisTransport(policy.redis_url, policy.limits)
    if not (path := settings.data_dir / FILE_NAME).exists():
        raise StartError(f"there is no bus in {settings.data_dir}: give --data-dir or --config.")
    return EmbeddedTransport(path, policy.limits, recover=False)


async def _run(arguments: Namespace) -> int:
    transport = _open(Settings.from_variables(flags=vars(arguments)))
    try:
        chosen = _choose(await dead.letters(transport), arguments.ids)
        if not (chosen or arguments.json):
            print("There are no dead letters.")
        if arguments.action == "list":
            for letter in chosen:
                listed = {"id": letter.id, **letter.facts}
                print(json.dumps(listed) if arguments.json else _described(letter))
            return 0
        failed = False
        for letter in chosen:
            if arguments.action == "retry":
                result, why_not = "retried", await dead.retry(transport, letter)
            else:
                await dead.drop(transport, [letter])
                result, why_not = "dropped", None
            failed |= bool(why_not)
            _say(letter, "kept" if why_not else result, why_not, arguments.json)
        return int(failed)
    finally:
        await transport.close()


def _choose(letters: list[dead.DeadLetter], ids: list[str]) -> list[dead.DeadLetter]:
    known = {letter.id: letter for letter in letters}
    if unknown := [id_ for id_ in ids if id_ not in known]:
        raise StartError(f"no dead letter has the id {unknown[0]}: see `scoregate dead list`.")
    return [known[id_] for id_ in dict.fromkeys(ids)] or letters


def _described(letter: dead.DeadLetter) -> str:
    facts = letter.facts
    what = f"{facts['scorer']} on event {facts['event']}" if facts["event"] else facts["stream"]
    line = "  ".join(filter(None, (letter.id, facts["time"], what, facts["reason"])))
    return line + (f" (cannot be retried: {why})" if (why := facts["cannot_retry"]) else "")


def _say(letter: dead.DeadLetter, result: str, why_not: str | None, as_json: bool) -> None:
    if as_json:
        print(json.dumps({"id": letter.id, "result": result, "error": why_not}))
    elif why_not:
        print(f"{letter.id} cannot be retried: {why_not}", file=sys.stderr)
    else:
        print(letter.id, result)
