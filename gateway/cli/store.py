"""`scoregate store copy`: copy the data folder's events into PostgreSQL."""

import asyncio
import json
import sys
import time
from argparse import Namespace
from contextlib import closing
from dataclasses import asdict

from gateway.bus.database import StoreError
from gateway.console.store.copying import CopyCounts, copy
from gateway.console.store.opening import open_postgres
from gateway.runtime.policy_file import read_store_url
from gateway.runtime.settings import Settings, StartError

_PROGRESS_INTERVAL = 5.0


def main(arguments: Namespace) -> int:
    settings = Settings.from_variables(flags=vars(arguments))
    if not (url := arguments.store_url or read_store_url(settings.config, settings.preset)):
        raise StartError("say where to copy to: set store_url in the policy, or pass --store-url.")
    began, shown = False, time.monotonic()

    def progress(counts: CopyCounts) -> None:
        nonlocal began, shown
        began = True
        if time.monotonic() - shown > _PROGRESS_INTERVAL:
            shown = time.monotonic()
            print(f"{counts.read:,} events so far", file=sys.stderr)

    try:
        with closing(open_postgres(url)) as target:
            counts = asyncio.run(copy(settings.data_dir, target, progress))
    except StoreError as error:
        hint = ". What was copied stays, and running this again doubles nothing." if began else ""
        raise StartError(f"{error}{hint}") from None
    print(json.dumps(asdict(counts)) if arguments.json else _summary(counts))
    return int(counts.failed > 0)


def _summary(counts: CopyCounts) -> str:
    lines = [
        f"Events    {counts.copied:,} copied, {counts.updated:,} updated, "
        f"{counts.already_there:,} already there",
        f"Labels    {counts.labels:,} copied",
        f"Policies  {counts.policies:,} copied",
    ]
    if counts.failed:
        more = ", …" * (counts.failed > len(counts.failed_ids))
        lines.append(
            f"Failed    {counts.failed:,} damaged, or refused by PostgreSQL: "
            f"{', '.join(map(repr, counts.failed_ids))}{more}"
        )
    return "\n".join(lines)
