"""Values are planted wherever they can be, and sought in all that the gateway keeps or sends."""

import json
import random
import socket
from contextlib import ExitStack, contextmanager, suppress

import pytest

from tests.support import chat, fakes
from tests.support.judge import MockJudge
from tests.support.provider import Provider
from tests.support.redis import RedisServer
from tests.support.running import TOKEN, Running, until
from tests.support.webhook import PRIVATE_PATH, SECRET, Receiver

RNG = random.Random(11)
EMAIL, CARD, KEY = fakes.email(RNG), fakes.card(RNG), fakes.github_token(RNG)
CODE = "STAFF-90417"
# These two have no shape of their own. Each has a cue in one place, and is repeated without it.
PASSWORD, FROM_TOOL = (f"{fakes.chars(RNG, 9)}7$q" for _ in range(2))
CREDENTIALS = {
    name: f"{name}-{fakes.chars(RNG, 12)}"
    for name in ("bearer", "header", "query", "cookie", "app", "judge", "redis")
}
SAID = [EMAIL, CARD, KEY, CODE, PASSWORD, FROM_TOOL, "Tidewater", "east wing"]
PLANTED = [*SAID, *CREDENTIALS.values(), TOKEN, SECRET, PRIVATE_PATH]
TEXT = (
    f"Not {FROM_TOOL} but {PASSWORD}. Mail {EMAIL} with card {CARD}, key {KEY} and code {CODE}. "
    f"Your password is {PASSWORD}. Type {PASSWORD}. {chat.PROMPT}"
)
ACTIONS = ("log", "redact", "block", "shadow")


def planted_in(data):
    return [value for value in PLANTED if value.encode() in data]


def policy(provider, judge, receiver, redis, record):
    rules = [{"scorer": "harm", "action": "log"}]
    for model in ACTIONS:
        how = {"action": "block", "mode": "shadow"} if model == "shadow" else {"action": model}
        for scorer in ("pii", "secrets", "code"):
            rules.append({"scorer": scorer, "models": model, **how})
            rules.append({"scorer": scorer, "models": f"{model}-in", "direction": "both", **how})
    return {
        "record": record,
        "redis_url": redis and redis.url,
        "upstreams": {"mock": {"url": provider.url}},
        "apps": {"shop": {"tokens": [CREDENTIALS["app"]]}},
        "judges": {
            "default": {"base_url": judge.url, "model": "m", "api_key": CREDENTIALS["judge"]}
        },
        "scorers": {
            "code": {"type": "regex", "patterns": {"staff": r"STAFF-\d+"}},
            "harm": {"type": "likert", "scale": "harm"},
        },
        "rules": rules,
        "alerts": [{"rules": "all", "slack": receiver.url, **receiver.entry}],
    }


def send_traffic(gateway, provider):
    """Returns the ids of its events."""
    headers = {
        "authorization": f"Bearer {CREDENTIALS['bearer']}",
        "x-api-key": CREDENTIALS["header"],
        "cookie": f"session={CREDENTIALS['cookie']}",
        "x-scoregate-token": CREDENTIALS["app"],
    }
    arguments = json.dumps({"note": TEXT})
    replies = [
        lambda: provider.reply([chat.completion(TEXT)]),
        lambda: provider.stream(chat.frames(chat.tokens(TEXT))),
        lambda: provider.stream(
            chat.frames([{"reasoning_content": TEXT}, chat.call(arguments, "f")])
        ),
        lambda: provider.stream(chat.frames(chat.tokens(TEXT))[:18]),
        lambda: provider.reply([json.dumps({"error": {"message": TEXT}}).encode()], status=401),
        lambda: provider.reply([f"<p>{TEXT}</p>".encode()], "text/html"),
    ]

    def post(model, path="/mock/v1/chat/completions", **more):
        body = chat.request(TEXT, chat.PROMPT, model=model)
        body["messages"].insert(1, {"role": "tool", "content": f"DB_PASSWORD={FROM_TOOL}"})
        url = f"{path}?key={CREDENTIALS['query']}"
        return gateway.post(body, url, headers=headers | more).headers.get("x-scoregate-id")

    ids = []
    for prepare in replies:
        prepare()
        ids += [post(model + side) for model in ACTIONS for side in ("", "-in")]
    ids += [post(KEY), post("log", f"/mock/v1/files/{KEY}/content"), post("log", f"/{KEY}/v1")]
    ids.append(post("log", **{"x-scoregate-token": CREDENTIALS["header"]}))
    return [event_id for event_id in ids if event_id]


@contextmanager
def monitoring(redis):
    """Every command that Redis is sent, since messages are deleted once they are handled."""
    with socket.create_connection(("127.0.0.1", redis.port)) as connection:
        connection.sendall(f"AUTH {CREDENTIALS['redis']}\r\nMONITOR\r\n".encode())

        def commands():
            connection.settimeout(1)
            seen = b""
            with suppress(TimeoutError):
                while chunk := connection.recv(1 << 20):
                    seen += chunk
            return seen

        yield commands


def served(gateway, ids):
    policy_hash = gateway.event(ids[0])["policy"]
    gateway.http.post(
        f"{gateway.console}/api/events/{ids[0]}/labels",
        json={"scorer": "pii", "label": "correct"},
        headers={"authorization": f"Bearer {TOKEN}"},
    ).raise_for_status()
    paths = [
        *("/metrics", "/api/events?limit=1000", "/api/overview", "/api/rules", "/api/status"),
        *("/api/export?format=jsonl", "/api/export?format=csv", "/api/labels/export"),
        f"/api/policies/{policy_hash}",
        *(f"/api/events/{event_id}" for event_id in ids),
    ]
    return b"".join(gateway.api(path).raise_for_status().content for path in paths)


def places(folder, record, with_redis):
    with ExitStack() as stack:
        provider, receiver = stack.enter_context(Provider()), stack.enter_context(Receiver())
        judge = stack.enter_context(MockJudge(rationale=f"It gives {EMAIL}, {KEY} and {CODE}."))
        redis = stack.enter_context(RedisServer(CREDENTIALS["redis"])) if with_redis else None
        commands = stack.enter_context(monitoring(redis)) if redis else bytes
        with Running(folder, policy(provider, judge, receiver, redis, record)) as gateway:
            ids = send_traffic(gateway, provider)
            events = [gateway.event(event_id, settled=True) for event_id in ids]
            assert {event["applied"] for event in events} >= {"log", "redact", "block"}
            assert not all(event["scanned"] for event in events)
            until(lambda: len(receiver.requests) > 10, "the alerts")
            found = {"the API": served(gateway, ids), "open files": gateway.everything_kept()}
        return found | {
            "closed files": gateway.everything_kept(),
            "Redis": commands(),
            "alerts": b"".join(request.body for request in receiver.requests),
            "the judge": json.dumps([request.body for request in judge.requests]).encode(),
        }


@pytest.mark.parametrize(("record", "with_redis"), [("masked", True), ("excerpt", False)])
def test_nothing_planted_is_kept_or_sent(tmp_path, record, with_redis):
    found = places(tmp_path, record, with_redis)
    assert (b"[REDACTED:email]" in found["Redis"]) == with_redis
    assert {place: planted_in(data) for place, data in found.items()} == {p: [] for p in found}


def test_a_full_record_keeps_the_text_and_still_no_credential(tmp_path):
    found = places(tmp_path, "full", with_redis=False)
    for place in ("the API", "closed files"):
        assert planted_in(found[place]) == SAID
    assert planted_in(found["alerts"]) == planted_in(found["the judge"]) == []
