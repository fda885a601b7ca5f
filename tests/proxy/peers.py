"""More things to put on either side of the gateway, all on loopback."""

import asyncio
import json
import select
import socket
import socketserver
import ssl
import threading
from collections import defaultdict
from contextlib import contextmanager, suppress

import h2.connection
import h2.events
import hypercorn.asyncio
import trustme

from tests.support import chat

NAMES = ("localhost", "127.0.0.1", "*.llm.test", "other.test")


class Authority:
    def __init__(self, folder):
        ca = trustme.CA()
        self.root, self.cert, self.key = (folder / name for name in ("root", "cert", "key"))
        issued = ca.issue_cert(*NAMES)
        ca.cert_pem.write_to_path(self.root)
        issued.cert_chain_pems[0].write_to_path(self.cert)
        issued.private_key_pem.write_to_path(self.key)

    def server(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.cert, self.key)
        return context


def trusting(path):
    return ssl.create_default_context(cafile=path)


def connect(gateway, target, headers=""):
    """A socket after CONNECT, and the head of the answer."""
    client = socket.create_connection(("127.0.0.1", gateway.port), timeout=20)
    client.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{headers}\r\n".encode())
    return client, client.recv(4096)


def ask(client, host, path="/v1/chat/completions"):
    """One request on an open socket. Returns all that comes back."""
    body = json.dumps(chat.request())
    head = f"POST {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n"
    with client:
        client.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        return b"".join(iter(lambda: client.recv(65536), b""))


class H2Client:
    def __init__(self, client):
        self._socket = client
        self.h2 = h2.connection.H2Connection()
        self.h2.initiate_connection()
        self.heads, self.bodies, self.ended, self.reset = {}, defaultdict(bytes), set(), set()
        self.stalled = False

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._socket.close()

    def post(self, authority, path, scheme="http"):
        stream = self.h2.get_next_available_stream_id()
        head = {":method": "POST", ":scheme": scheme, ":authority": authority, ":path": path}
        self.h2.send_headers(stream, list(head.items()))
        self.h2.send_data(stream, json.dumps(chat.request(stream=True)).encode(), end_stream=True)
        return stream

    def read_until(self, condition):
        self._socket.sendall(self.h2.data_to_send())
        while not condition():
            data = self._socket.recv(65536)
            assert data, "the gateway closed the connection"
            for event in self.h2.receive_data(data):
                self._take(event)
            self._socket.sendall(self.h2.data_to_send())

    def _take(self, event):
        if isinstance(event, h2.events.ResponseReceived):
            self.heads[event.stream_id] = {k.decode(): v.decode() for k, v in event.headers}
        elif isinstance(event, h2.events.DataReceived):
            self.bodies[event.stream_id] += event.data
            if not self.stalled:
                self.h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
        elif isinstance(event, h2.events.StreamEnded):
            self.ended.add(event.stream_id)
        elif isinstance(event, h2.events.StreamReset):
            self.reset.add(event.stream_id)


class ModernProvider:
    """Speaks HTTP/2 and WebSockets. It streams `opening`, waits for `go`, then sends `rest`."""

    def __init__(self, authority):
        self._authority = authority
        self.versions, self.opening, self.rest, self.go = [], b"", b"", threading.Event()
        self._stop = threading.Event()

    def __enter__(self):
        listener = socket.create_server(("127.0.0.1", 0))
        self.port = listener.getsockname()[1]
        config = hypercorn.Config.from_mapping(
            bind=[f"fd://{listener.detach()}"],
            certfile=str(self._authority.cert),
            keyfile=str(self._authority.key),
            errorlog=None,
            graceful_timeout=0,
        )
        serving = hypercorn.asyncio.serve(
            self._app, config, shutdown_trigger=lambda: _wait(self._stop), mode="asgi"
        )
        threading.Thread(target=asyncio.run, args=(serving,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._stop.set()

    async def _app(self, scope, receive, send):
        if scope["type"] == "websocket":
            await receive()
            await send({"type": "websocket.accept"})
            await send({"type": "websocket.send", "text": (await receive())["text"].upper()})
            await receive()
        elif scope["type"] == "http":
            self.versions.append(scope["http_version"])
            while (await receive()).get("more_body"):
                pass
            headers = [(b"content-type", b"text/event-stream")]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            await send({"type": "http.response.body", "body": self.opening, "more_body": True})
            await _wait(self.go)
            await send({"type": "http.response.body", "body": self.rest})


async def _wait(event):
    while not event.is_set():
        await asyncio.sleep(0.02)


@contextmanager
def corporate_proxy(authorization):
    """It takes every name for 127.0.0.1, so only it can reach the hosts under .test."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            head = b"".join(iter(self.rfile.readline, b"\r\n")).decode()
            if authorization not in head:
                self.wfile.write(b"HTTP/1.1 407 Who\r\n\r\n")
                return
            server.targets.append(target := head.split()[1])
            address = ("127.0.0.1", int(target.rpartition(":")[2]))
            with socket.create_connection(address) as onward, suppress(OSError):
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                other = {onward: self.connection, self.connection: onward}
                while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads, server.targets = True, []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
