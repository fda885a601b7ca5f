"""Looking at a running gateway's processes and files from outside."""

import json
import os
import signal
import socket
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

from gateway.bus.bus import FILE_NAME
from gateway.console.store.packing import unpack
from tests.support.running import until


def proxies(gateway):
    """The status of each proxy process that the console counts as running, by process id."""
    statuses = gateway.api("/api/status").json()["processes"]
    return {int(s["process"].split(":")[-2]): s for s in statuses if "proxy" in s["roles"]}


def proxy_ids(gateway, count, without=()):
    def found():
        ids = set(proxies(gateway))
        return len(ids) == count and ids.isdisjoint(without) and sorted(ids)

    return until(found, f"{count} proxy processes", 60)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def refuses(port):
    try:
        socket.create_connection(("127.0.0.1", port), timeout=5).close()
    except ConnectionError:
        return True
    return False


def kept_events(gateway):
    """By id, what a stopped gateway has left in its store and on its bus."""
    with closing(sqlite3.connect(gateway.data / "events.sqlite3")) as db:
        events = [json.loads(unpack(body)) for (body,) in db.execute("SELECT body FROM events")]
    with closing(sqlite3.connect(gateway.data / FILE_NAME)) as db:
        messages = [json.loads(body) for (body,) in db.execute("SELECT body FROM messages")]
    events += [message["body"] for message in messages if message["kind"] == "event"]
    return {event["id"]: event for event in events}
