"""A receiver of alerts on loopback. It stands in for Slack too."""

import base64
import hashlib
import hmac
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

KEY = b"a signing key that is for tests"
SECRET = "whsec_" + base64.b64encode(KEY).decode()
PRIVATE_PATH = "/services/T0/path-that-is-a-credential"
HANG = object()
"""In a script: give no answer until the receiver closes."""


class Received(NamedTuple):
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def signed(self):
        prefix = f"{self.headers['webhook-id']}.{self.headers['webhook-timestamp']}."
        digest = hmac.new(KEY, prefix.encode() + self.body, hashlib.sha256).digest()
        return self.headers["webhook-signature"] == "v1," + base64.b64encode(digest).decode()


class Receiver:
    """`script` gives the first answers, and then each is 200.

    An answer is a status, a status with headers, the bytes of a body, or HANG.
    """

    def __init__(self, *script, tls=None):
        self.script, self._tls = list(script), tls
        self.requests = []
        self.closed = threading.Event()

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.receiver = self
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        self.origin = f"http{'s' if self._tls else ''}://127.0.0.1:{self._server.server_port}"
        self.url = self.origin + PRIVATE_PATH
        self.entry = {"webhook": self.url, "secret": SECRET}
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closed.set()
        self._server.shutdown()
        self._server.server_close()

    def alerts(self, kind):
        """The `data` of each webhook of this type."""
        return [got.json["data"] for got in self.requests if got.json.get("type") == kind]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver = self.server.receiver
        body = self.rfile.read(int(self.headers["content-length"]))
        headers = {name.lower(): value for name, value in self.headers.items()}
        receiver.requests.append(Received(self.path, headers, body))
        answer = receiver.script.pop(0) if receiver.script else 200
        if answer is HANG:
            receiver.closed.wait()
            return
        body, answer = (answer, 200) if isinstance(answer, bytes) else (b"", answer)
        status, extra = answer if isinstance(answer, tuple) else (answer, {})
        with suppress(OSError):  # The caller gave up.
            self.send_response(status)
            for name, value in ({"content-length": str(len(body))} | extra).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass
