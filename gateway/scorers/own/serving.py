"""Runs in a scorer's process, and answers calls until the parent ends or kills it."""

import asyncio
import fcntl
import inspect
import os
import signal
import threading
from collections.abc import Awaitable, Callable
from multiprocessing.connection import Connection
from typing import Any

from gateway.scorers.base import Abstain, Failure
from gateway.subprocesses import connect_to_parent

READY = 0
"""The number of the answer that says the code has loaded."""


def main(lifeline: int) -> None:
    _end_with_parent(lifeline)
    connection = connect_to_parent()
    try:
        handler = connection.recv()()
    except BaseException as error:
        reason = f"the scorer's process could not load it ({type(error).__name__})"
        connection.send((READY, Failure(reason)))
        return
    connection.send((READY, None))
    if inspect.iscoroutinefunction(handler):
        asyncio.run(_serve_many(connection, handler))
    while True:
        number, request = connection.recv()
        try:
            answer = handler(request)
        except Exception as error:
            answer = _safe(error)
        connection.send((number, answer))


async def _serve_many(connection: Connection, handler: Callable[[Any], Awaitable[Any]]) -> None:
    async def serve(number: int, request: Any) -> None:
        try:
            # A request of None only checks that this loop is not stuck.
            answer = None if request is None else await handler(request)
        except (Exception, asyncio.CancelledError) as error:
            answer = _safe(error)
        connection.send((number, answer))

    async with asyncio.TaskGroup() as calls:
        asyncio.get_running_loop().add_reader(
            connection.fileno(), lambda: calls.create_task(serve(*connection.recv()))
        )
        await asyncio.Event().wait()


def _safe(error: BaseException) -> Exception:
    if isinstance(error, Abstain | Failure):
        return error
    return Failure(f"the scorer raised {type(error).__name__}")


def _end_with_parent(lifeline: int) -> None:
    """Nothing is written to this pipe, so it becomes readable only when the parent's end closes."""
    if hasattr(fcntl, "F_SETSIG"):
        # On Linux the kernel does the killing, so it works even while a regex holds the GIL.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def watch() -> None:
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
