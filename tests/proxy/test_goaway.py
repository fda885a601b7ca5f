"""An HTTP/2 upstream that retires its connections. Each test plays the upstream, frame by frame."""

import json
import queue
import socket
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import h2.config
import h2.connection
import h2.events
import httpx2
import pytest
from h2.errors import ErrorCodes
from h2.settings import SettingCodes
from hyperframe.frame import GoAwayFrame

from tests.proxy.conftest import RULES
from tests.proxy.peers import H2Client
from tests.support import chat
from tests.support.running import Running

READ, UNREAD = "/h2/v1/chat/completions", "/h2/v1/files"
ASK = chat.request(stream=True)
FRAMES = chat.frames(["Hello there. ", "Goodbye."])
OPENING, REST, WHOLE = b"".join(FRAMES[:2]), b"".join(FRAMES[2:]), b"".join(FRAMES)
WARNING = 2**31 - 1

both_routes = pytest.mark.parametrize("path", [READ, UNREAD])


class Connection:
    """The upstream's end of one connection. Frames leave together, at the next read or flush."""

    def __init__(self, secure):
        self.socket = secure
        self.h2 = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        self.h2.initiate_connection()
        self.bodies, self.ended, self.pinged = defaultdict(bytes), set(), False
        self._pending = b""

    def goaway(self, last_stream_id, code=ErrorCodes.NO_ERROR):
        # h2 would refuse to send anything after a GOAWAY of its own.
        frame = GoAwayFrame(last_stream_id=last_stream_id, error_code=code)
        self._pending += self.h2.data_to_send() + frame.serialize()

    def flush(self):
        data, self._pending = self._pending + self.h2.data_to_send(), b""
        self.socket.sendall(data)

    def read_until(self, condition, acknowledge=True):
        self.flush()
        while not condition():
            data = self.socket.recv(65536)
            assert data, "the gateway closed the connection"
            for event in self.h2.receive_data(data):
                if isinstance(event, h2.events.DataReceived):
                    self.bodies[event.stream_id] += event.data
                    if acknowledge:
                        self.h2.acknowledge_received_data(len(event.data), event.stream_id)
                elif isinstance(event, h2.events.StreamEnded):
                    self.ended.add(event.stream_id)
                self.pinged |= isinstance(event, h2.events.PingAckReceived)
            self.flush()

    def request(self, stream=1):
        self.read_until(lambda: stream in self.ended)
        return json.loads(self.bodies[stream])

    def sync(self):
        """Wait until the gateway has handled every frame so far."""
        self.pinged = False
        self.h2.ping(b"12345678")
        self.read_until(lambda: self.pinged)

    def begin(self, stream=1):
        self.h2.send_headers(stream, [(":status", "200"), ("content-type", "text/event-stream")])
        self.h2.send_data(stream, OPENING)

    def finish(self, stream=1):
        self.h2.send_data(stream, REST, end_stream=True)
        self.flush()

    def serve(self, stream=1):
        body = self.request(stream)
        self.begin(stream)
        self.finish(stream)
        return body

    def wait_for_close(self):
        """Raises TimeoutError if the gateway keeps the connection."""
        with suppress(ConnectionResetError):
            while self.socket.recv(65536):
                pass


class Upstream:
    def __init__(self, authority):
        self._tls = authority.server()
        self._tls.set_alpn_protocols(["h2"])
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.listener.settimeout(20)
        self.accepted = []

    def accept(self):
        plain, _ = self.listener.accept()
        plain.settimeout(20)
        self.accepted.append(secure := self._tls.wrap_socket(plain, server_side=True))
        return Connection(secure)

    def has_caller(self):
        self.listener.settimeout(0)
        try:
            self.listener.accept()[0].close()
        except BlockingIOError:
            return False
        finally:
            self.listener.settimeout(20)
        return True


@pytest.fixture(scope="module")
def listening(authority):
    upstream = Upstream(authority)
    with upstream.listener:
        yield upstream


@pytest.fixture
def upstream(listening):
    yield listening
    while listening.accepted:
        listening.accepted.pop().close()
    assert not listening.has_caller(), "the gateway opened a connection that no test expected"


@pytest.fixture(scope="module", params=["shadow", "enforce", "enforce in mitmdump"])
def gateway(request, tmp_path_factory, authority, listening):
    url = f"https://localhost:{listening.listener.getsockname()[1]}"
    policy = {"mode": request.param.split()[0], "upstreams": {"h2": {"url": url}}, "rules": RULES}
    with Running(
        tmp_path_factory.mktemp("goaway"),
        policy,
        mitmdump="mitmdump" in request.param,
        SCOREGATE_UPSTREAM_CA=str(authority.root),
    ) as running:
        yield running


@pytest.fixture(params=["HTTP/1.1", "HTTP/2"])
def post(request, gateway):
    """Starts a request and returns its future. A test's requests share one client connection."""
    http2 = request.param == "HTTP/2"
    options = {"http1": not http2, "http2": http2, "trust_env": False, "timeout": 20}
    with httpx2.Client(**options) as client, ThreadPoolExecutor(1) as pool:

        def start(path, body=ASK, **options):
            options = options or {"json": body}
            return pool.submit(client.post, gateway.url + path, **options)

        yield start


@pytest.fixture
def multiplexed(gateway):
    with H2Client(socket.create_connection(("127.0.0.1", gateway.port), timeout=20)) as client:
        yield client


def send(client, path):
    stream = client.post("gateway", path)
    client.read_until(lambda: True)
    return stream


@both_routes
@pytest.mark.parametrize("when", ["before the head", "between reads", "with the data", "twice"])
def test_an_open_reply_finishes_and_the_next_gets_a_new_connection(
    gateway, upstream, post, path, when
):
    reply, old = post(path), upstream.accept()
    old.request()
    if when == "before the head":
        old.goaway(1)
        old.sync()
    old.begin()
    if when == "twice":
        old.goaway(WARNING)
        old.sync()
    if when != "before the head":
        old.goaway(1)
    if when != "with the data":
        old.sync()
    old.finish()
    assert reply.result().content == WHOLE
    old.wait_for_close()
    if path == READ:
        event = gateway.event(reply.result())
        assert (event["scanned"], event["error"]) == (True, None)
    second = post(path)
    upstream.accept().serve()
    assert second.result().content == WHOLE


def test_an_idle_connection_is_closed(upstream, post):
    reply, old = post(READ), upstream.accept()
    old.serve()
    assert reply.result().content == WHOLE
    old.goaway(1)
    old.flush()
    old.wait_for_close()


@both_routes
def test_a_long_upload_and_a_long_reply_finish(upstream, post, path):
    large = chat.request("word " * 60_000, stream=True)
    reply, old = post(path, large), upstream.accept()
    old.read_until(lambda: len(old.bodies[1]) == 65535, acknowledge=False)  # The whole window.
    old.goaway(1)
    old.h2.acknowledge_received_data(65535, 1)
    assert old.request() == large
    old.begin()
    frame = chat.chunk({"content": "word " * 2000})
    for _ in range(40):
        old.read_until(lambda: old.h2.local_flow_control_window(1) > len(frame))
        old.h2.send_data(1, frame)
    old.finish()
    assert reply.result().content == OPENING + frame * 40 + REST
    old.wait_for_close()


@both_routes
@pytest.mark.parametrize("how", ["goaway", "twice", "reset too", "reset alone"])
def test_an_unprocessed_request_is_sent_again(upstream, post, path, how):
    reply, old = post(path), upstream.accept()
    old.request()
    if how == "twice":
        old.goaway(WARNING)
        old.sync()
    if how != "reset alone":
        old.goaway(0)
    if how.startswith("reset"):
        old.h2.reset_stream(1, ErrorCodes.REFUSED_STREAM)
    old.flush()
    assert upstream.accept().serve() == ASK
    assert reply.result().content == WHOLE
    old.wait_for_close()


def test_an_upload_that_is_refused_halfway_arrives_whole(upstream, post):
    parts = queue.Queue()
    parts.put(b'{"half": ')
    reply, old = post(UNREAD, content=iter(lambda: parts.get(timeout=20), None)), upstream.accept()
    old.read_until(lambda: old.bodies[1])
    old.goaway(0)
    old.flush()
    old.wait_for_close()
    parts.put(b'"whole"}')
    parts.put(None)
    assert upstream.accept().serve() == {"half": "whole"}
    assert reply.result().content == WHOLE


@both_routes
@pytest.mark.parametrize(("words", "attempts"), [(1, 3), (220_000, 1)])
def test_retries_are_bounded_in_number_and_size(upstream, post, path, words, attempts):
    reply = post(path, chat.request("word " * words))
    for _ in range(attempts):
        connection = upstream.accept()
        connection.request()
        connection.goaway(0)
        connection.flush()
    assert reply.result().status_code == 502


@both_routes
def test_a_goaway_with_an_error_fails_the_request_without_a_retry(upstream, post, path):
    reply, old = post(path), upstream.accept()
    old.request()
    old.goaway(1, ErrorCodes.INTERNAL_ERROR)
    old.flush()
    assert reply.result().status_code == 502


@both_routes
def test_a_goaway_with_an_error_cuts_an_open_reply(upstream, multiplexed, path):
    stream, old = send(multiplexed, path), upstream.accept()
    old.request()
    old.begin()
    old.goaway(WARNING)
    old.sync()
    multiplexed.read_until(lambda: stream in multiplexed.heads)
    old.goaway(1, ErrorCodes.INTERNAL_ERROR)
    old.flush()
    multiplexed.read_until(lambda: stream in multiplexed.reset | multiplexed.ended)
    assert chat.DONE not in multiplexed.bodies[stream]
    old.wait_for_close()


@both_routes
def test_streams_on_one_connection_each_get_their_due(upstream, multiplexed, path):
    kept, old = send(multiplexed, path), upstream.accept()
    old.request(1)
    cancelled = send(multiplexed, path)
    old.request(3)
    refused = send(multiplexed, path)
    old.request(5)
    old.begin(1)
    old.begin(3)
    old.goaway(3)
    old.sync()
    new = upstream.accept()
    new.serve(1)
    later = send(multiplexed, path)
    new.serve(3)
    old.finish(1)
    multiplexed.read_until(lambda: multiplexed.ended == {kept, refused, later})
    assert {multiplexed.bodies[stream] for stream in multiplexed.ended} == {WHOLE}
    old.sync()  # The connection stays open for its last stream.
    multiplexed.h2.reset_stream(cancelled)
    multiplexed.read_until(lambda: True)
    old.wait_for_close()


def test_replies_that_end_in_the_goaways_read_all_arrive(upstream, multiplexed):
    first, old = send(multiplexed, READ), upstream.accept()
    old.request(1)
    second = send(multiplexed, READ)
    old.request(3)
    old.goaway(3)
    # An unreadable reply makes the gateway cancel its stream in the middle of the read.
    old.h2.send_headers(1, [(":status", "200"), ("content-encoding", "unknown")])
    old.h2.send_data(1, b"?", end_stream=True)
    old.begin(3)
    old.finish(3)
    multiplexed.read_until(lambda: (multiplexed.ended | multiplexed.reset) == {first, second})
    assert multiplexed.bodies[second] == WHOLE


@pytest.mark.parametrize("code", [ErrorCodes.NO_ERROR, ErrorCodes.INTERNAL_ERROR])
def test_a_request_that_waits_for_a_free_stream_moves_on(upstream, multiplexed, code):
    first, old = send(multiplexed, READ), upstream.accept()
    old.request()
    old.h2.update_settings({SettingCodes.MAX_CONCURRENT_STREAMS: 1})
    old.sync()
    waiting = send(multiplexed, READ)
    refused = send(multiplexed, "/unknown")  # Its answer shows that `waiting` has been read.
    multiplexed.read_until(lambda: refused in multiplexed.ended)
    old.goaway(1, code)
    old.flush()
    assert upstream.accept().serve() == ASK
    if code == ErrorCodes.NO_ERROR:
        old.serve()
    multiplexed.read_until(lambda: multiplexed.ended >= {first, waiting})
    assert multiplexed.bodies[waiting] == WHOLE
    assert multiplexed.heads[first][":status"] == ("502" if code else "200")
