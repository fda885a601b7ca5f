"""Closing each connection once its replies are over. This leans on mitmproxy's internals."""

import asyncio
import time
from collections.abc import Callable, Collection

from mitmproxy import connection, ctx
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers import http as layer

_POLL = 0.02
_QUIET_SECONDS = 0.25
"""A client in mid-conversation sends again within this, and is told to leave in the reply."""


async def close_when_idle(
    remaining: Collection[object], context_of: Callable[[connection.Client], Context | None]
) -> None:
    """Until nothing is `remaining`. `context_of` gives a connection's innermost context."""
    handlers = ctx.master.addons.get("proxyserver").connections
    idle_since: dict[connection.Client, float] = {}
    while remaining:
        now = time.monotonic()
        for handler in list(handlers.values()):
            client = handler.client
            if _wind_up(context_of(client)):
                idle_since.pop(client, None)
            elif now - idle_since.setdefault(client, now) >= _QUIET_SECONDS:
                del idle_since[client]
                if (transport := handler.transports.get(client)) and transport.handler:
                    transport.handler.cancel()
        await asyncio.sleep(_POLL)


def _wind_up(context: Context | None) -> bool:
    """Make the next reply the last, and say whether one is under way.

    A tunnel that is not read is one long stream of the layer around it.
    """
    layers = (
        [found for found in context.layers if isinstance(found, layer.HttpLayer)] if context else []
    )
    if not layers:
        return False
    innermost = layers[-1]
    server = innermost.connections.get(innermost.context.client)
    if type(server) is layer.Http1Server:
        server.__class__ = _Leaving
    if isinstance(server, layer.Http2Server):
        return bool(innermost.streams) or any(server.h2_conn.stream_buffers.values())
    return bool(innermost.streams) or (isinstance(server, layer.Http1Server) and bool(server.buf))


class _Leaving(layer.Http1Server):
    def send(self, event: layer.HttpEvent) -> CommandGenerator[None]:
        if isinstance(event, layer.ResponseHeaders) and self.request:
            opens_tunnel = self.request.method == "CONNECT" or event.response.status_code < 200
            if not opens_tunnel:
                event.response.headers["connection"] = "close"
        yield from super().send(event)
