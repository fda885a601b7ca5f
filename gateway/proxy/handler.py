"""A client's connection handler. Like `stream`, this leans on mitmproxy's internals."""

import asyncio
from collections import defaultdict
from typing import Any

from mitmproxy import connection, ctx
from mitmproxy.proxy import events
from mitmproxy.proxy.mode_servers import ProxyConnectionHandler

_CONNECTIONS_PER_ADDRESS = 256
_READ_BYTES = 65535


def take_over(client: connection.Client) -> ProxyConnectionHandler:
    handler: ProxyConnectionHandler = ctx.master.addons.get("proxyserver").connections[client.id]
    handler.__class__ = GatewayHandler
    # Each HTTP/2 stream needs its own connection to an HTTP/1 upstream. mitmproxy allows five.
    handler.max_conns = defaultdict(lambda: asyncio.Semaphore(_CONNECTIONS_PER_ADDRESS))
    return handler


class GatewayHandler(ProxyConnectionHandler):
    async def handle_connection(self, connection: connection.Connection) -> None:
        reader = self.transports[connection].reader
        if not isinstance(reader, asyncio.StreamReader):
            await super().handle_connection(connection)
            return
        self._read_at_once(reader, connection)
        try:
            await super().handle_connection(connection)
        finally:
            del reader.feed_data

    def _read_at_once(self, reader: Any, source: connection.Connection) -> None:
        """Handle data as the socket gives it, which spares a future and a turn of the loop.

        Only while the usual reader is waiting, and no write is. Otherwise that takes the data, in
        order, and stops reading until the writes have drained.
        """
        usual = reader.feed_data
        # The default of 256 KiB makes malloc map and unmap memory for every read.
        reader._transport.max_size = _READ_BYTES

        def feed_data(data: bytes) -> None:
            if reader._waiter is None or reader._waiter.done() or self._busy(source):
                usual(data)
                return
            try:
                self.server_event(events.DataReceived(source, data)).send(None)
            except StopIteration:
                return
            raise AssertionError("server_event waited, though its lock was free")

        reader.feed_data = feed_data

    def _busy(self, source: connection.Connection) -> bool:
        lock = self._server_event_lock
        if lock.locked() or lock._waiters:
            return True
        client = self.transports.get(self.client)
        for io in self.transports.values() if source is self.client else (client,):
            writer = io and io.writer
            if (
                isinstance(writer, asyncio.StreamWriter)
                and writer.transport.get_write_buffer_size()
            ):
                return True
        return False
