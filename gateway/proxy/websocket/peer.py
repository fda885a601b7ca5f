"""One side of a WebSocket: bytes in, whole messages of a bounded size out, and the reverse."""

from collections.abc import Iterator
from typing import NamedTuple

from wsproto import events
from wsproto.connection import Connection, ConnectionState, ConnectionType
from wsproto.extensions import Extension, PerMessageDeflate
from wsproto.frame_protocol import CloseReason, FrameDecoder, FrameProtocol

_SLICE_BYTES = 4096
"""What wsproto is given at a time. It inflates all that it has, at most about 1,000 times over."""


class SocketMessage(NamedTuple):
    """A whole message, inflated."""

    payload: bytes
    binary: bool = False


class TooLarge:
    """A message has grown past its limit."""


class _Deflate(PerMessageDeflate):
    """wsproto's own forgets that a message is compressed if a ping comes between fragments."""

    def frame_inbound_complete(
        self, proto: FrameDecoder | FrameProtocol, fin: bool
    ) -> bytes | CloseReason | None:
        if self._inbound_compressed and not self._inbound_is_compressible:
            return None
        return super().frame_inbound_complete(proto, fin)


def readable_offers(header: str) -> str:
    """The offers in a `Sec-WebSocket-Extensions` header under which messages can still be read."""
    offers = (offer.strip() for offer in header.split(","))
    return ", ".join(o for o in offers if o.partition(";")[0].strip() == _Deflate.name)


class Peer:
    """The gateway's end of the connection to the client, or of that to the upstream."""

    def __init__(self, role: ConnectionType, extensions: str) -> None:
        """`extensions` is what the upstream agreed to. Raises `ValueError` if that is unusable."""
        agreed: list[Extension] = []
        if extensions:
            if "," in extensions or not readable_offers(extensions):
                raise ValueError("an extension that was not offered")
            agreed.append(deflate := _Deflate())
            try:
                deflate.finalize(extensions)
            except IndexError:
                raise ValueError("a parameter has no value") from None
        self._connection = Connection(role, agreed)
        self._message = bytearray()
        self._unsent: list[bytes] = []

    @property
    def pending(self) -> int:
        """The size of the message that is still arriving."""
        return len(self._message)

    def receive(
        self, data: bytes, limit: int
    ) -> Iterator[SocketMessage | TooLarge | events.Ping | events.CloseConnection]:
        """What `data` completes. A frame that breaks the protocol comes out as a close."""
        for start in range(0, len(data), _SLICE_BYTES):
            if self._connection.state is not ConnectionState.OPEN:
                return
            self._connection.receive_data(data[start : start + _SLICE_BYTES])
            for event in self._connection.events():
                if isinstance(event, events.Message):
                    part = event.data
                    self._message += part.encode() if isinstance(part, str) else part
                    if len(self._message) > limit:
                        self._message.clear()
                        yield TooLarge()
                        return
                    if event.message_finished:
                        payload, self._message = bytes(self._message), bytearray()
                        yield SocketMessage(payload, isinstance(event, events.BytesMessage))
                elif isinstance(event, events.Ping):
                    yield event
                elif isinstance(event, events.CloseConnection):
                    yield event
                    return

    def send(self, event: SocketMessage | events.Ping | events.Pong) -> None:
        if self._connection.state is not ConnectionState.OPEN:
            return
        if not isinstance(event, SocketMessage):
            self._unsent.append(self._connection.send(event))
        elif event.binary:
            self._unsent.append(self._connection.send(events.BytesMessage(event.payload)))
        else:
            text = event.payload.decode("utf-8", "replace")
            self._unsent.append(self._connection.send(events.TextMessage(text)))

    def close(self, code: int, reason: str = "") -> None:
        """Send a close frame, unless one has gone. 1006 stands for a connection cut without one."""
        self._message.clear()
        may_send = self._connection.state in (ConnectionState.OPEN, ConnectionState.REMOTE_CLOSING)
        if may_send and code != CloseReason.ABNORMAL_CLOSURE:
            self._unsent.append(self._connection.send(events.CloseConnection(code, reason or None)))

    def take_unsent(self) -> bytes:
        data, self._unsent = b"".join(self._unsent), []
        return data
