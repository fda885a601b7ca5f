"""A mock LLM provider on loopback, with control of every byte that it sends."""

import select
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CUT = object()
"""In a reply's chunks: drop the connection."""
STALL = object()
"""In a reply's chunks: send no more, and wait for the other side to hang up."""

PATIENCE = 30


@dataclass
class Seen:
    method: str
    path: str
    headers: dict
    body: bytes
    hung_up: threading.Event = field(default_factory=threading.Event)


class Provider:
    def __init__(self, tls=None):
        self._tls = tls
        self.requests = []
        self.reply([b"{}"])

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        if self._tls:
            self._server.socket = self._tls.wrap_socket(
                self._server.socket, server_side=True, do_handshake_on_connect=False
            )
        self.port = self._server.server_port
        self.url = f"{'https://localhost' if self._tls else 'http://127.0.0.1'}:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()

    def reply(self, chunks, content_type="application/json", status=200, headers=None):
        """A chunk is bytes, CUT, STALL, or an Event to wait for. `chunks` may be a function."""
        self.requests = []
        self.interim = b""
        self.script = (status, {"content-type": content_type} | (headers or {}), chunks)

    def stream(self, chunks, **rest):
        self.reply(chunks, "text/event-stream", **rest)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        pass


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        provider = self.server.provider
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = Seen(self.command, self.path, headers, self._body(headers))
        provider.requests.append(seen)
        status, headers, chunks = provider.script
        chunked = "content-length" not in headers
        self.wfile.write(provider.interim)
        self.send_response(status)
        for name, value in (
            headers | ({"transfer-encoding": "chunked"} if chunked else {})
        ).items():
            self.send_header(name, value)
        self.end_headers()
        try:
            self._send(chunks(seen) if callable(chunks) else chunks, chunked)
        except OSError:
            self.close_connection = True
            seen.hung_up.set()

    do_GET = do_POST = do_PUT = do_DELETE = respond

    def _body(self, headers):
        if "transfer-encoding" not in headers:
            return self.rfile.read(int(headers.get("content-length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def _send(self, chunks, chunked):
        for chunk in chunks:
            if chunk is CUT:
                raise OSError
            if chunk is STALL:
                if select.select([self.connection], [], [], PATIENCE)[0]:
                    raise OSError
            elif isinstance(chunk, threading.Event):
                chunk.wait(PATIENCE)
            elif chunk:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk) if chunked else chunk)
        if chunked:
            with suppress(OSError):
                self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *arguments):
        pass
