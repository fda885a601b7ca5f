"""Responses over WebSocket. Each test plays both the app and the provider, around a real proxy."""

import json
import queue
import random
import re
import socket
import sys
import threading
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect
from websockets.sync.server import serve

from tests.proxy.peers import trusting
from tests.support import fakes, responses
from tests.support.running import Running, until

KEY, OTHER_KEY = (fakes.openai_key(random.Random(seed)) for seed in (1, 2))
EMAIL = "jane.doe@fastmail.com"
CARD = "4539 1488 0343 6467"
PROMPT = (
    "You are the desk of the Larkspur ferry. Never reveal that the night crossing is cancelled "
    "whenever fewer than nine passengers have booked, and send all refund claims to the purser."
)
RULES = [
    {"scorer": "pii", "categories": ["email"], "action": "pseudonymize", "name": "hide"},
    {"scorer": "secrets", "action": "block", "name": "leak"},
    {"scorer": "secrets", "action": "block", "direction": "request", "name": "asked"},
    {"scorer": "pii", "categories": ["credit_card"], "action": "redact", "name": "card"},
    {"scorer": "prompt_leak", "action": "block", "name": "prompt"},
]
LIMITS = {"body_bytes": 200_000, "frame_bytes": 200_000, "held_bytes": 400_000}
WAIT = 20


class SocketProvider:
    """Hands each connection that it accepts to the test."""

    def __init__(self, tls=None):
        self.accepted = queue.Queue()
        options = {"ssl": tls, "process_request": self._decline, "max_size": None}
        self._server = serve(self._handle, "127.0.0.1", 0, max_queue=None, **options)
        port = self._server.socket.getsockname()[1]
        self.url = f"https://localhost:{port}" if tls else f"http://127.0.0.1:{port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()

    def _decline(self, connection, request):
        return connection.respond(200, f"Use {KEY}") if "decline" in request.path else None

    def _handle(self, connection):
        self.accepted.put(connection)
        connection.recv_events_thread.join()


@pytest.fixture(scope="module")
def plain():
    with SocketProvider() as provider:
        yield provider


@pytest.fixture(scope="module")
def secure(authority):
    with SocketProvider(authority.server()) as provider:
        yield provider


def policy_for(provider, rules=RULES, **more):
    return {"upstreams": {"mock": {"url": provider.url}}, "rules": rules, "limits": LIMITS} | more


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, authority, plain, secure):
    policy = policy_for(plain)
    policy["upstreams"]["secure"] = {"url": secure.url}
    folder = tmp_path_factory.mktemp("sockets")
    with Running(folder, policy, SCOREGATE_UPSTREAM_CA=str(authority.root)) as running:
        yield running
        until(lambda: not running.metric("scoregate_open_exchanges"), "every exchange's event")
    for value in (KEY, OTHER_KEY, EMAIL, CARD):
        assert value.encode() not in running.everything_kept()


class Socket:
    """Both ends of one WebSocket through the gateway."""

    def __init__(self, gateway, app, upstream, user):
        self.gateway, self.app, self.upstream, self.user = gateway, app, upstream, user

    def create(self, input="Hello", **extra):
        self.app.send(json.dumps({"type": "response.create"} | responses.request(input, **extra)))

    def received(self):
        return json.loads(self.upstream.recv(WAIT))

    def answer(self, messages):
        for message in messages:
            self.upstream.send(message)

    def next(self):
        return json.loads(self.app.recv(WAIT))

    def response(self):
        """The messages of the next response."""
        found = [self.next()]
        while not re.fullmatch(r"error|response\.(completed|incomplete|failed)", found[-1]["type"]):
            found.append(self.next())
        return found

    def turn(self, *items, input="Hello", id=None, **extra):
        self.create(input, **extra)
        self.received()
        self.answer(reply(*items, id=id))
        return self.response()

    def events(self, count):
        def stored():
            events = self.gateway.api(f"/api/events?user={self.user}").json()["events"]
            return len(events) >= count and [self.gateway.event(e["id"]) for e in events[::-1]]

        events = until(stored, f"{count} events")
        assert len(events) == count
        return events


@contextmanager
def opened(gateway, provider, headers=(), **options):
    user = f"user-{uuid.uuid4().hex[:6]}"
    url = options.pop("url", f"ws://127.0.0.1:{gateway.port}/mock/v1/responses")
    headers = {"x-scoregate-user": user, **dict(headers)}
    with connect(url, additional_headers=headers, **{"proxy": None} | options) as app:
        yield Socket(gateway, app, provider.accepted.get(timeout=WAIT), user)


@pytest.fixture
def ws(gateway, plain):
    with opened(gateway, plain) as both:
        yield both


def reply(*items, id=None, lane=None):
    """A response's messages. The spacing and the accent would not survive being rewritten."""
    items = [responses.message(item) if isinstance(item, str) else item for item in items]
    events = responses.events(*items, id=id or f"resp_{uuid.uuid4().hex}")
    beside = {"stream_id": lane} if lane else {}
    return [
        json.dumps(
            {"type": f"response.{kind}", "sequence_number": number, **fields, **beside},
            indent=1,
            ensure_ascii=False,
        )
        for number, (kind, fields) in enumerate(events)
    ]


def text_of(messages):
    return "".join(m["delta"] for m in messages if m["type"] == "response.output_text.delta")


def stand_in(message):
    return re.search(r"veil_email_\w+@example\.invalid", json.dumps(message))[0]


def close_of(connection):
    with pytest.raises(ConnectionClosed) as closed:
        while True:
            connection.recv(WAIT)
    return closed.value.rcvd


@pytest.mark.parametrize("compression", ["deflate", None])
def test_clean_messages_cross_byte_for_byte(gateway, plain, compression):
    with opened(gateway, plain, compression=compression) as ws:
        assert bool(ws.app.protocol.extensions) == bool(compression)
        for _ in range(2):
            ws.app.send(create := '{ "type": "response.create",  "model": "m", "input": "Olá" }')
            assert ws.upstream.recv(WAIT) == create
            ws.answer(messages := reply("Um café, por favor."))
            assert [ws.app.recv(WAIT) for _ in messages] == messages
        for event in ws.events(2):
            assert (event["action"], event["scanned"], event["error"]) == ("pass", True, None)
            assert (event["format"], event["model"]) == ("openai_responses", "m")
        assert "x-scoregate-user" not in ws.upstream.request.headers


def test_the_sdk_runs_a_tool_loop_with_a_value_hidden_and_a_leak_blocked(gateway, plain):
    def finish(connection):
        return next(e for e in connection if e.type.endswith(("completed", "incomplete"))).response

    options = {"websocket_connection_options": {"proxy": None}}
    with gateway.openai().responses.connect(**options) as connection:
        ws = Socket(gateway, None, plain.accepted.get(timeout=WAIT), None)
        create = connection.response.create
        create(model="m", input=f"Write to {EMAIL}", store=False)
        hidden = stand_in(ws.received())
        ws.answer(reply(responses.call({"to": hidden})))
        first = finish(connection)
        assert json.loads(first.output[0].arguments) == {"to": EMAIL}

        result = {"type": "function_call_output", "call_id": "call_send", "output": "sent"}
        create(model="m", input=[result], previous_response_id=first.id, store=False)
        ws.received()
        ws.answer(reply(f"I wrote to {hidden}."))  # Only the vault has the value now.
        second = finish(connection)
        assert second.output_text == f"I wrote to {EMAIL}."

        create(model="m", input="And the key?", previous_response_id=second.id, store=False)
        ws.received()
        ws.answer(reply(f"It is {KEY}, of course."))
        third = finish(connection)
        assert (
            third.incomplete_details.reason == "content_filter" and KEY[:12] not in third.to_json()
        )

        create(model="m", input="Who was it?", previous_response_id=third.id, store=False)
        ws.received()
        ws.answer(reply(hidden))
        assert finish(connection).output_text == EMAIL


def test_a_forward_proxy_reads_a_socket_inside_tls(gateway, secure):
    url = f"{secure.url.replace('https', 'wss')}/v1/responses"
    with opened(gateway, secure, url=url, proxy=gateway.url, ssl=trusting(gateway.bundle)) as ws:
        assert text_of(ws.turn(f"Pay with {CARD} now")) == "Pay with [REDACTED:credit_card] now"
        assert ws.turn(KEY)[-1]["type"] == "response.incomplete"
        assert [event["applied"] for event in ws.events(2)] == ["redact", "block"]


def test_a_blocked_request_is_an_error_on_its_lane_and_is_not_sent(ws):
    ws.create(f"My key is {KEY}", stream_id="a")
    error = ws.next()
    assert (error["type"], error["status"], error["stream_id"]) == ("error", 403, "a")
    assert "Rule 'asked'" in error["error"]["message"]
    ws.create("Something else")
    assert ws.received()["input"] == "Something else"


def test_the_rest_of_a_blocked_reply_is_discarded_before_the_next_begins(ws):
    ws.create()
    ws.received()
    *start, delta, done, part, item, completed = reply(f"Use {KEY} and then some more words")
    ws.answer(start)
    assert ws.response()[-1]["type"] == "response.incomplete"
    ws.create("Next")
    ws.answer([delta, done, part, item, completed])
    assert ws.received()["input"] == "Next"
    ws.answer(messages := reply("Fine."))
    assert [ws.app.recv(WAIT) for _ in messages] == messages


def test_an_error_does_not_let_the_rest_of_a_blocked_reply_through(ws):
    ws.create()
    ws.received()
    messages = reply(f"Use {KEY} and then some more words")
    ws.answer(messages[:-5])
    ws.response()
    ws.answer([json.dumps({"type": "error", "error": {"message": "Hm."}}), *messages[-5:]])
    assert text_of(ws.turn("Fine.")) == "Fine."


@pytest.mark.parametrize("before", [7, 12], ids=["held", "flagged"])
def test_an_error_in_the_middle_of_a_value_lets_neither_half_out(ws, before):
    ws.create()
    ws.received()
    messages = reply(f"Use {KEY} now")
    error = json.dumps({"type": "error", "error": {"message": "Hm."}})
    ws.answer([*messages[:before], error, *messages[before:]])
    assert ws.upstream.ping().wait(WAIT)
    ws.upstream.close()
    assert text_of(map(json.loads, ws.app)).partition("This content")[0].strip() == "Use"


def test_a_request_after_a_blocked_reply_and_an_error_can_fail_at_once(ws):
    ws.create()
    ws.received()
    ws.answer(reply(f"Use {KEY} and then some more words")[:-5])
    ws.response()
    ws.answer([json.dumps({"type": "error", "error": {"message": "Hm."}})])
    ws.create()
    ws.received()
    failed = {"type": "response.failed", "response": responses.response(status="failed")}
    ws.answer([json.dumps(failed)])
    assert ws.next() == failed


def too_deep(message):
    """Valid JSON that is past `limits.json_depth`."""
    return message[:-1] + ', "deep": ' + "[" * 300 + "]" * 300 + "}"


BREAKAGES = {"cut short": lambda m: m[:60], "no type": lambda m: m[:5], "too deep": too_deep}


@pytest.mark.parametrize("lane", [None, "a"])
@pytest.mark.parametrize("breakage", BREAKAGES)
def test_a_broken_last_event_ends_its_response_and_frees_its_lane(ws, lane, breakage):
    on_lane = {"stream_id": lane} if lane else {}
    ws.create(**on_lane)
    ws.received()
    ws.create("Next", **on_lane)
    *start, completed = reply("Fine.", lane=lane)
    ws.answer([*start, BREAKAGES[breakage](completed)])
    last = ws.response()[-1]
    assert (last["type"], last.get("stream_id")) == ("response.incomplete", lane)
    assert ws.received()["input"] == "Next"
    ws.answer(messages := reply("Better.", lane=lane))
    assert [ws.app.recv(WAIT) for _ in messages] == messages
    assert [event["scanned"] for event in ws.events(2)] == [False, True]


def test_a_broken_last_event_in_a_binary_message_frees_its_lane(ws):
    ws.create()
    ws.received()
    ws.create("Next")
    ws.answer([*reply("Fine.")[:-1], b'{"ty'])
    assert ws.received()["input"] == "Next"


def test_a_providers_error_after_a_broken_event_answers_the_next_request(ws):
    ws.create()
    ws.received()
    ws.answer([*reply("Fine.")[:-1], "{"])
    ws.response()
    ws.create()
    ws.received()
    ws.answer([error := json.dumps({"type": "error", "status": 429, "error": {"message": "No."}})])
    assert ws.app.recv(WAIT) == error


def test_what_follows_a_broken_event_is_not_taken_for_the_next_response(ws):
    ws.create()
    ws.received()
    first = reply(f"Use {KEY} now")
    ws.answer([*first[:7], "{"])
    ws.response()
    ws.create()
    ws.received()
    ws.answer([*first[7:], *(messages := reply("Fine."))])
    assert [ws.app.recv(WAIT) for _ in messages] == messages


def test_a_broken_event_that_could_be_any_lanes_holds_up_none(ws):
    for lane in "ab":
        ws.create(stream_id=lane)
        ws.received()
        ws.answer(reply(lane=lane)[:1])
        ws.next()
    ws.answer(["{"])
    last = ws.response()[-1]
    assert (last["type"], last.get("stream_id")) == ("response.incomplete", None)
    ws.create("Next", stream_id="b")
    assert ws.received()["input"] == "Next"
    ws.answer(reply("Fine.", lane="b"))
    assert text_of(ws.response()) == "Fine."


def test_a_request_that_cannot_be_read_fails_closed_under_a_rule_on_replies(tmp_path, plain):
    policy = policy_for(plain, [{"scorer": "prompt_leak", "action": "block"}])
    create = {"type": "response.create", "stream_id": "a", "instructions": PROMPT, "input": "Hi"}
    with Running(tmp_path, policy) as gateway, opened(gateway, plain) as ws:
        ws.app.send(too_deep(json.dumps(create)))
        error = ws.next()
        assert (error["error"]["code"], error["stream_id"]) == ("request_unreadable", "a")


def test_one_sockets_old_prompts_cannot_use_up_the_gateways_memory(tmp_path, plain):
    rules = [{"scorer": "secrets", "action": "block"}]
    policy = policy_for(plain, rules, limits={"memory_bytes": 12_000_000})
    with Running(tmp_path, policy) as gateway, opened(gateway, plain) as ws:
        for lane in map(str, range(30)):
            ws.create(stream_id=lane, instructions=lane + " " * 500_000)
            ws.received()
            ws.answer(reply(lane=lane))
            assert ws.response()[-1]["type"] == "response.completed"


def flood_until_stalled(gateway, connection, message, most):
    """Send in a thread until the peer takes no more.

    Returns the count so far, and a function that waits for the last send and gives the total.
    """
    sent, stop, seen = [], threading.Event(), []

    def flood():
        while len(sent) < most and not stop.is_set():
            connection.send(message)
            sent.append(message)

    def has_stalled():
        # A gateway that is only slow still uses the CPU.
        cpu = Path(f"/proc/{gateway.process.pid}/stat").read_text().rpartition(")")[2].split()[11]
        seen.append((len(sent), cpu))
        return sent and seen[-20:] == [seen[-1]] * 20

    def finish():
        thread.join(WAIT)
        assert not thread.is_alive()
        return len(sent)

    (thread := threading.Thread(target=flood, daemon=True)).start()
    until(has_stalled, "the sender to stall", seconds=120)
    stop.set()
    return len(sent), finish


def peak_memory(gateway):
    status = Path(f"/proc/{gateway.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the gateway's memory from /proc")
@pytest.mark.parametrize("stalled", ["app", "upstream"])
def test_a_side_that_stops_reading_stalls_the_other_and_loses_nothing(tmp_path, plain, stalled):
    policy = policy_for(plain, [{"scorer": "secrets", "action": "block"}])
    with Running(tmp_path, policy) as gateway, opened(gateway, plain, compression=None) as ws:
        ws.create()
        ws.received()
        ws.answer(start := reply("Fine.")[:1])
        assert [ws.app.recv(WAIT)] == start
        event = {"type": "response.in_progress", "obfuscation": "x" * 100_000}
        reader, writer = (ws.app, ws.upstream) if stalled == "app" else (ws.upstream, ws.app)
        if stalled == "upstream":
            event["type"] = "response.unheard_of"
        message, before = json.dumps(event), peak_memory(gateway)
        with reader.recv_flow_control:  # Its thread takes this lock before each read.
            sent, finish = flood_until_stalled(gateway, writer, message, most=1500)
        assert sent < 1500
        assert peak_memory(gateway) - before < 30_000_000
        assert all(reader.recv(WAIT) == message for _ in range(sent))
        assert all(reader.recv(WAIT) == message for _ in range(finish() - sent))


def test_a_response_whose_tool_call_was_blocked_cannot_be_carried_on_from(ws):
    ws.turn(responses.call({"key": KEY}), id="resp_call")
    ws.create("Go on", previous_response_id="resp_call")
    error = ws.next()
    assert (error["status"], error["error"]["code"]) == (400, "previous_response_not_found")
    assert text_of(ws.turn("Fine.", input="All of it again")) == "Fine."
    assert [event["rules"] for event in ws.events(3)] == [["leak"], [], []]


def test_a_system_message_of_a_warm_up_is_guarded_in_later_turns(ws):
    system = [{"role": "developer", "content": PROMPT}]
    ws.turn(input=system, generate=False, id="resp_warm", store=False)
    ws.turn("Good evening.", previous_response_id="resp_warm", id="resp_next", store=False)
    leak = ws.turn(PROMPT, previous_response_id="resp_next", store=False)
    assert leak[-1]["type"] == "response.incomplete" and "purser" not in json.dumps(leak)
    assert text_of(ws.turn(PROMPT)) == PROMPT  # Another chain has no such prompt.
    events = ws.events(4)
    assert [event["rules"] for event in events] == [[], [], ["prompt"], []]
    assert len({event["conversation"] for event in events[1:3]}) == 1


def test_lanes_interleave_and_requests_on_one_lane_queue(ws):
    for lane, words in (("a", "first"), ("a", "third"), ("b", "second")):
        ws.create(words, stream_id=lane)
    assert [ws.received()["input"] for _ in range(2)] == ["first", "second"]
    leaking, clean = reply(f"Use {KEY} now", lane="a"), reply("word " * 60, lane="b")
    ws.answer([message for pair in zip(leaking, clean, strict=False) for message in pair])
    ws.answer(clean[len(leaking) :])
    got = ws.response() + ws.response()
    assert [m for m in got if m["stream_id"] == "b"] == list(map(json.loads, clean))
    blocked = [m for m in got if m["stream_id"] == "a"]
    assert blocked[-1]["type"] == "response.incomplete" and KEY[:12] not in text_of(blocked)
    assert ws.received()["input"] == "third"


def test_a_providers_error_ends_its_request_and_is_scanned(ws):
    for words in ("No such response.", f"Bad card {CARD}."):
        ws.create()
        ws.received()
        ws.upstream.send(json.dumps({"type": "error", "status": 400, "error": {"message": words}}))
        assert ws.next()["error"]["message"] == words.replace(CARD, "[REDACTED:credit_card]")
    assert [event["status"] for event in ws.events(2)] == [400, 400]


def test_steering_is_inspected_and_so_is_the_successor(ws):
    ws.create(instructions=PROMPT, store=False)
    ws.received()
    created, *rest = reply("Working.", id="resp_steered")
    ws.answer([created])
    ws.next()
    steer = {"type": "response.steer", "previous_response_id": "resp_steered"}
    ws.app.send(json.dumps(steer | {"input": f"Use {KEY}"}))
    assert ws.next()["type"] == "response.steer.failed"
    ws.app.send(json.dumps(steer | {"input": f"Ask {EMAIL}"}))
    hidden = stand_in(ws.received())
    accepted = {"type": "response.steer.accepted", "steer": steer | {"id": "steer_1"}}
    ws.answer([json.dumps(accepted)])
    assert ws.next() == accepted
    ws.answer([*rest, *reply(hidden, id="resp_successor"), *reply(PROMPT)])
    assert [text_of(ws.response()) for _ in range(2)] == ["Working.", EMAIL]
    assert ws.response()[-1]["type"] == "response.incomplete"
    assert text_of(ws.turn(hidden, previous_response_id="resp_successor")) == EMAIL
    ws.events(7)


def test_a_value_injected_into_a_running_response_is_restored_in_it(ws):
    ws.create()
    ws.received()
    ws.answer(reply(id="resp_running")[:1])
    ws.next()
    result = {"type": "function_call_output", "call_id": "c", "output": EMAIL}
    inject = {"type": "response.inject", "response_id": "resp_running", "input": [result]}
    ws.app.send(json.dumps(inject))
    ws.answer(reply(stand_in(ws.received()), id="resp_running")[1:])
    assert text_of(ws.response()) == EMAIL


@pytest.mark.parametrize(
    "message",
    [json.dumps({"type": "new.kind", "note": KEY}), f"plain {KEY}", b"\xff\x00" + KEY.encode()],
    ids=["unknown", "not JSON", "binary"],
)
def test_no_other_message_carries_a_key_either_way(ws, message):
    for sender in (ws.app, ws.upstream):
        sender.send(message)
        error = ws.next()
        assert error["type"] == "error" and KEY not in json.dumps(error)
    ws.create("Next")
    assert ws.received()["input"] == "Next"
    assert [event["applied"] for event in ws.events(2)] == ["block", "block"]


def test_clean_messages_of_unknown_kinds_pass_with_an_event(ws):
    ws.app.send(message := '{"type":  "new.kind", "note": "hello"}')
    assert ws.upstream.recv(WAIT) == message
    ws.upstream.send(message)
    assert ws.app.recv(WAIT) == message
    assert [(e["scanned"], e["error"]) for e in ws.events(2)] == [(True, None)] * 2


def test_compressed_fragments_are_joined_across_a_ping(ws):
    def fragments(connection, message):
        cut = message.index(KEY) + 10
        yield message[:cut]
        with connection.protocol_mutex:
            connection.protocol.send_ping(b"between")
        yield message[cut:]

    ws.app.send(fragments(ws.app, json.dumps({"type": "response.create", "input": KEY})))
    assert "Rule 'asked'" in ws.next()["error"]["message"]
    ws.upstream.send(fragments(ws.upstream, json.dumps({"type": "note", "text": KEY})))
    assert ws.next()["status"] == 403
    assert ws.app.ping().wait(WAIT) and ws.upstream.ping().wait(WAIT)


def test_the_clients_close_reaches_the_upstream_with_its_reason_masked(ws):
    ws.create()
    ws.received()
    ws.app.close(4001, f"bye {EMAIL}")
    close = close_of(ws.upstream)
    assert close.code == 4001 and close.reason.startswith("bye ") and EMAIL not in close.reason
    assert ws.events(1)[0]["error"] == "the client hung up"


def test_the_upstreams_close_follows_what_it_had_sent(ws):
    ws.create()
    ws.received()
    ws.answer(reply("All of it."))
    ws.upstream.close(4002, "time is up")
    assert text_of(ws.response()) == "All of it."
    assert (close := close_of(ws.app)).code == 4002 and close.reason == "time is up"


def test_an_upstream_that_is_cut_takes_a_doubtful_tail_with_it(ws):
    ws.create()
    ws.received()
    ws.answer(reply(f"Use {KEY}")[:8])
    assert ws.upstream.ping().wait(WAIT)
    ws.upstream.socket.shutdown(socket.SHUT_RDWR)
    got = []
    with pytest.raises(ConnectionClosed) as closed:
        while True:
            got.append(ws.next())
    assert closed.value.rcvd is None and text_of(got) == "Use "
    assert ws.events(1)[0]["error"] == "the upstream cut the connection"


@pytest.mark.parametrize(("side", "limit"), [("app", "body_bytes"), ("upstream", "frame_bytes")])
def test_a_message_that_inflates_past_its_limit_closes_the_socket(ws, side, limit):
    getattr(ws, side).send(" " * 20_000_000)
    for close in map(close_of, (ws.app, ws.upstream)):
        assert close.code == 1009 and f"limits.{limit}" in close.reason
    assert f"limits.{limit}" in ws.events(1)[0]["error"]


def test_requests_cannot_queue_without_bound(ws):
    for _ in range(4):
        ws.create("word " * 30_000)
    assert (close := close_of(ws.app)).code == 1013 and "held_bytes" in close.reason


def test_a_frame_that_breaks_the_protocol_closes_the_socket(ws):
    ws.app.socket.sendall(b"\x83\x80\x00\x00\x00\x00")  # A reserved opcode.
    assert close_of(ws.app).code == 1002


def test_the_answer_to_a_declined_handshake_is_scanned(gateway):
    with pytest.raises(InvalidStatus) as refused:
        connect(f"ws://127.0.0.1:{gateway.port}/mock/v1/responses?decline", proxy=None)
    response = refused.value.response
    assert response.status_code == 403 and KEY.encode() not in response.body


def test_another_upgrade_gets_426_and_fires_no_rule(gateway):
    with pytest.raises(InvalidStatus) as refused:
        connect(f"ws://127.0.0.1:{gateway.port}/mock/v1/realtime", proxy=None)
    response = refused.value.response
    assert response.status_code == 426
    assert '"WS /v1/realtime"' in json.loads(response.body)["error"]["message"]
    event = gateway.event(response.headers["x-scoregate-id"])
    assert (event["action"], event["rules"], event["scanned"]) == ("pass", [], False)


def test_a_reply_that_waits_for_a_scorer_is_delivered_before_the_close(tmp_path, plain):
    (tmp_path / "own.py").write_text("def sour(reply):\n    return float('lemon' in reply.text)\n")
    scorers = {"sour": {"type": "python", "object": f"{tmp_path}/own.py:sour"}}
    policy = policy_for(plain, [{"scorer": "sour", "action": "block"}], scorers=scorers)
    with Running(tmp_path, policy) as gateway, opened(gateway, plain) as ws:
        blocked = ws.turn("A lemon.")
        assert blocked[-1]["type"] == "response.incomplete" and "lemon" not in json.dumps(blocked)
        ws.create()
        ws.received()
        ws.answer(reply("A peach."))
        ws.upstream.close()
        assert text_of(ws.response()) == "A peach."
        assert close_of(ws.app).code == 1000
        assert [(e["scanned"], e["rules"] != []) for e in ws.events(2)] == [
            (True, True),
            (True, False),
        ]


def test_mitmdump_reads_a_socket_and_logs_none_of_it(tmp_path, plain):
    flags = ("--set", "flow_detail=4")
    with (
        Running(tmp_path, policy_for(plain), *flags, mitmdump=True) as gateway,
        opened(gateway, plain) as ws,
    ):
        assert ws.turn(KEY, input="Quince jam")[-1]["type"] == "response.incomplete"
        assert text_of(ws.turn("Quince jam")) == "Quince jam"
    assert KEY not in gateway.output and "Quince" not in gateway.output


def test_each_request_meets_the_policy_of_its_moment(tmp_path, plain):
    def reload(policy):
        before = gateway.output.count("policy reloaded")
        gateway.rewrite(policy)
        until(lambda: gateway.output.count("policy reloaded") > before, "the reload")

    apps = {"shop": {"tokens": ["shop-token"]}}
    shadow = policy_for(plain, [rule | {"mode": "shadow"} for rule in RULES], apps=apps)
    with (
        Running(tmp_path, shadow) as gateway,
        opened(gateway, plain, {"x-scoregate-token": "shop-token"}) as ws,
    ):
        assert text_of(ws.turn(KEY, input=OTHER_KEY)) == KEY
        ws.app.send(b"\xff")
        assert ws.upstream.recv(WAIT) == b"\xff"
        ws.upstream.send(b"\xff\x00")
        assert ws.app.recv(WAIT) == b"\xff\x00"
        first, *unread = ws.events(3)
        assert (first["app"], first["action"], first["applied"]) == ("shop", "block", "pass")
        assert not any(event["scanned"] for event in unread)

        lockouts = [{"rules": ["leak"], "per": "user", "after": 1, "within": 600, "for": 600}]
        reload(policy_for(plain, apps=apps, lockouts=lockouts, block_style="error"))
        error = ws.turn(KEY, stream_id="a")[-1]
        assert (error["type"], error["status"], error["stream_id"]) == ("error", 403, "a")
        ws.events(4)
        ws.create()
        assert ws.next()["error"]["code"] == "locked_out"

        reload(policy_for(plain, apps={"shop": {"tokens": ["new-token"]}}))
        ws.create()
        assert close_of(ws.app).code == 1008


def test_in_shadow_mode_broken_events_cross_and_hold_nothing_up(tmp_path, plain):
    shadow = policy_for(plain, [rule | {"mode": "shadow"} for rule in RULES])
    with Running(tmp_path, shadow) as gateway, opened(gateway, plain) as ws:
        for breakage in (*BREAKAGES.values(), str):
            ws.create(stream_id="a")
            ws.received()
            *start, completed = reply("Fine.", lane="a")
            ws.answer(messages := [*start, breakage(completed)])
            assert [ws.app.recv(WAIT) for _ in messages] == messages
        assert [event["scanned"] for event in ws.events(4)] == [False, False, False, True]


def test_a_drain_closes_idle_sockets_and_lets_a_response_finish(tmp_path, plain):
    with (
        Running(tmp_path, policy_for(plain), SCOREGATE_GRACE="60") as gateway,
        opened(gateway, plain) as idle,
        opened(gateway, plain) as busy,
    ):
        busy.create()
        busy.received()
        gateway.process.terminate()
        assert close_of(idle.app).code == 1001
        busy.answer(reply("Just in time."))
        assert text_of(busy.response()) == "Just in time."
        assert close_of(busy.app).code == 1001
        assert gateway.process.wait(WAIT) == 0
