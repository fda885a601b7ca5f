"""The live feed: server-sent events, with a bounded queue for each client."""

import asyncio
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from aiohttp import web

from gateway.bus.retrying import pause
from gateway.console.access import AccessRole, Guard
from gateway.console.bodies import listed
from gateway.console.filters import FILTERS, Filter, parameters
from gateway.console.json_http import problem
from gateway.console.store import EventChange, EventStore

MAX_CLIENTS = 64
MAX_QUEUED_CHARS = 2 << 20
_KEEP_ALIVE = 15.0


@dataclass(eq=False, slots=True)
class _Client:
    """One open feed: its filter, and the events that wait to be written to it."""

    wanted: Filter
    only: str | None
    role: AccessRole | None
    queue: deque[tuple[str, str, str]] = field(default_factory=deque)
    chars: int = 0
    missed: int = 0
    woken: asyncio.Event = field(default_factory=asyncio.Event)

    def wants(self, change: EventChange) -> bool:
        versions = filter(None, (change.event, change.before))
        return self.only in (None, change.event.id) and any(map(self.wanted.matches, versions))

    def put(self, name: str, event_id: str, body: str) -> None:
        self.queue.append((name, event_id, body))
        self.chars += len(body)
        while self.chars > MAX_QUEUED_CHARS:
            self.chars -= len(self.queue.popleft()[2])
            self.missed += 1
        self.woken.set()


class LiveFeed:
    """Sends each change in the store to the clients whose filters match it."""

    def __init__(self, store: EventStore, guard: Guard, hash_key: bytes) -> None:
        self._store, self._guard, self._hash_key = store, guard, hash_key
        self._clients: set[_Client] = set()
        self._closed = False

    def publish(self, changes: Sequence[EventChange]) -> None:
        for change in changes if self._clients else ():
            if clients := [client for client in self._clients if client.wants(change)]:
                body = listed(change.event)
                for client in clients:
                    client.put("update" if change.before else "new", change.event.id, body)

    def skip(self, missed: int) -> None:
        """Tell every client that it will not get this many changes."""
        for client in self._clients:
            client.missed += missed
            client.woken.set()

    async def close(self, app: web.Application) -> None:
        self._closed = True
        for client in self._clients:
            client.woken.set()

    async def serve(self, request: web.Request) -> web.StreamResponse:
        given = parameters(request.query.items(), (*FILTERS, "id"))
        client = _Client(
            Filter.parse(given, self._hash_key), given.get("id"), self._guard.role(request)
        )
        # Counted by role, so that the read-only token cannot lock the other out.
        if sum(other.role == client.role for other in self._clients) >= MAX_CLIENTS:
            return problem(503, f"{MAX_CLIENTS} live feeds are open already")
        # nginx would otherwise hold events back to fill its buffer.
        headers = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
        response = web.StreamResponse(headers=headers)
        self._clients.add(client)
        try:
            with suppress(ConnectionError):
                await response.prepare(request)
                await response.write(b"retry: 1000\nevent: ready\ndata: {}\n\n")
                while True:
                    await pause(_KEEP_ALIVE, client.woken)
                    if self._closed or not self._guard.role(request):  # A session can end.
                        break
                    await response.write((await self._take(client) or ":\n\n").encode())
        finally:
            self._clients.discard(client)
        return response

    async def _take(self, client: _Client) -> str:
        queue, missed = client.queue, client.missed
        client.queue, client.chars, client.missed = deque(), 0, 0
        client.woken.clear()
        frames = [f'event: gap\ndata: {{"missed":{missed}}}\n\n'] if missed else []
        for name, event_id, body in queue:
            labels_matter = client.wanted.label and name == "update"  # A new event has none.
            labels = await self._store.labels(event_id) if labels_matter else []
            if client.wanted.matches_labels([label.label for label in labels]):
                frames.append(f"event: {name}\ndata: {body}\n\n")
        return "".join(frames)
