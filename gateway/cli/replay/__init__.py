"""`scoregate replay`"""

import asyncio
import json
from argparse import Namespace
from collections.abc import Iterable
from itertools import batched

from gateway.bus.database import StoreError
from gateway.cli.replay.deciding import decide
from gateway.cli.replay.report import Report
from gateway.console.filters import BadRequest, moment
from gateway.console.store.sqlite import recorded
from gateway.core.event import Event
from gateway.policy.policy import Policy
from gateway.runtime.policy_file import read_policy
from gateway.runtime.settings import Settings, StartError
from gateway.scorers.extras import missing
from gateway.scorers.running import close_all

_AT_ONCE = 8


def main(arguments: Namespace) -> int:
    settings = Settings.from_variables(
        flags=vars(arguments) | {"config": arguments.file or arguments.config}
    )
    policy = read_policy(settings.config, settings.enforce, offline=True)
    if arguments.limit is not None and arguments.limit < 1:
        raise StartError("--limit should be 1 or more.")
    if not arguments.no_slow and (lack := missing(rule.scorer for rule in policy.rules)):
        raise StartError(f"{lack}, or pass --no-slow.")
    since = _moment(arguments.since) if arguments.since else None
    report = Report(policy.name, arguments.examples)
    try:
        events = recorded(settings.data_dir, since=since, app=arguments.app, limit=arguments.limit)
        asyncio.run(_replay(policy, events, report, not arguments.no_slow))
    except StoreError as error:
        raise StartError(str(error)) from None
    if arguments.json:
        print(json.dumps(report.as_json()))
    else:
        report.show()
    return 0


async def _replay(policy: Policy, events: Iterable[Event], report: Report, run_slow: bool) -> None:
    try:
        for batch in batched(events, _AT_ONCE):
            for outcome in await asyncio.gather(*(decide(policy, e, run_slow) for e in batch)):
                report.add(outcome)
    finally:
        await close_all(policy.scorers.values())


def _moment(text: str) -> str:
    try:
        return moment("--since", text)
    except BadRequest:
        raise StartError("--since should be like 90m, 24h, 7d or 2030-01-31T12:00.") from None
