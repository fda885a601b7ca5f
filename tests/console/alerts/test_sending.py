import asyncio
import json
import socket

import pytest
from pydantic import SecretStr
from structlog.testing import capture_logs

from gateway.console.alerts import sending
from gateway.console.alerts.messages import Alert, Destination, destinations, signature
from gateway.console.live_state import AlertCounts
from gateway.policy.loading import load
from gateway.policy.mistakes import PolicyError
from tests.support.webhook import HANG, PRIVATE_PATH, SECRET, Receiver


@pytest.fixture
def waits(monkeypatch):
    """The pauses between attempts, which take no time."""
    asked = []

    async def pause(seconds, unless):
        asked.append(seconds)

    monkeypatch.setattr(sending, "pause", pause)
    return asked


async def send(url, count=1):
    counts = AlertCounts()
    sender = sending.Sender(Destination("webhook", SecretStr(url), SecretStr(SECRET)), counts, 0)
    for number in range(count):
        sender.put(Alert("rule.fired", None, "summary", {"count": number}))
    running = asyncio.create_task(sender.run())
    async with asyncio.timeout(30):
        while counts.sent.total() + counts.failed.total() < count:
            await asyncio.sleep(0.01)
    sender.finish()
    await running
    return counts


def test_the_signature_matches_the_test_vector_of_standard_webhooks():
    secret = SecretStr("whsec_" + "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
    signed = signature(secret, "msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, b'{"test": 2432232314}')
    assert signed == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


async def test_retries_back_off_obey_retry_after_and_keep_their_id_and_order(waits):
    with Receiver(500, 503, (429, {"retry-after": "40"}), 502) as receiver:
        counts = await send(receiver.url, 2)
    *tries, second = receiver.requests
    assert all(request.signed for request in receiver.requests)
    assert len(tries) == 5 and len({(r.headers["webhook-id"], r.body) for r in tries}) == 1
    assert second.headers["webhook-id"] != tries[0].headers["webhook-id"]
    assert waits == pytest.approx([1, 2, 40, 8], rel=0.26) and waits[2] == 40
    assert (counts.sent, counts.failed) == ({"webhook": 2}, {})


@pytest.mark.parametrize("script", [[410], [400, 400, 400]])
async def test_a_refused_alert_does_not_hold_up_the_next(waits, script):
    with Receiver(*script) as receiver, capture_logs() as logs:
        counts = await send(receiver.url, 2)
    assert len(receiver.requests) == len(script) + 1
    assert (counts.sent.total(), counts.failed.total()) == (1, 1)
    assert logs[-1]["cause"] == f"alerts[0].webhook answered HTTP {script[0]}"
    assert not counts.errors


async def test_neither_redirects_nor_proxy_variables_are_followed(waits, monkeypatch):
    with Receiver() as elsewhere, Receiver(*[(307, {"location": elsewhere.url})] * 3) as receiver:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", elsewhere.origin)
        counts = await send(receiver.url)
    assert (len(receiver.requests), elsewhere.requests) == (3, [])
    assert "redirects are not followed" in str(*counts.errors.values())


async def test_a_hung_attempt_is_abandoned_and_made_again(waits, monkeypatch):
    monkeypatch.setattr(sending, "TIMEOUT", 0.3)
    with Receiver(HANG) as receiver, capture_logs() as logs:
        counts = await send(receiver.url)
    assert counts.sent.total() == 1 and "no answer" in logs[0]["cause"]


async def test_a_dead_receiver_is_given_up_without_quoting_its_url(waits, monkeypatch):
    monkeypatch.setattr(sending, "PATIENCE", 0.1)
    with socket.socket() as unused, capture_logs() as logs:
        unused.bind(("127.0.0.1", 0))
        counts = await send(f"http://127.0.0.1:{unused.getsockname()[1]}{PRIVATE_PATH}")
    assert counts.failed.total() == 1 and "could not be reached" in str(*counts.errors.values())
    assert logs and not any(part in f"{logs}{counts}" for part in (PRIVATE_PATH, "127.0.0.1"))


async def test_a_full_backlog_gives_up_the_oldest(monkeypatch):
    monkeypatch.setattr(sending, "MAX_BACKLOG", 2)
    with Receiver() as receiver:
        counts = await send(receiver.url, 5)
    assert [alert["count"] for alert in receiver.alerts("rule.fired")] == [3, 4]
    assert counts.failed.total() == 3


def test_slack_gets_escaped_plain_text_that_fits():
    models = {"<!channel> *a* & <http://x|y>": 1} | {"&" * 99 + str(n): 1 for n in range(9)}
    alert = Alert("rule.fired", "<@U1>", "summary", {"models": models, "categories": models})
    body, _ = Destination("slack", SecretStr("unused")).request(alert)
    section = json.loads(body)["blocks"][0]["text"]
    assert b"<" not in body and b">" not in body
    assert section["type"] == "plain_text" and len(section["text"]) <= 3000
    assert "&lt;!channel&gt; *a* &amp; " in section["text"]


def entry_with(**keys):
    policy = {"rules": [], "alerts": [{"queue_age": "1m", **keys}]}
    return load(json.dumps(policy), variables={"SIEM": "token-of-the-siem"}).alerts[0]


@pytest.mark.parametrize("signing", [{}, {"secret": SECRET}])
async def test_headers_go_to_the_webhook_and_not_to_slack(signing):
    headers = {"Authorization": "Splunk ${SIEM}"}
    with Receiver() as receiver:
        entry = entry_with(webhook=receiver.url, slack=receiver.url, headers=headers, **signing)
        for destination in destinations(entry):
            sender = sending.Sender(destination, AlertCounts(), 0)
            sender.put(Alert("rule.fired", None, "summary", {}))
            sender.finish()
            await sender.run()
    webhook, slack = receiver.requests
    assert webhook.headers["authorization"] == "Splunk token-of-the-siem"
    assert webhook.headers["webhook-id"].startswith("msg_")
    assert webhook.signed if signing else "webhook-signature" not in webhook.headers
    assert "authorization" not in slack.headers
    assert "token-of" not in repr({entry: destinations(entry)})


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ({"slack": "http://s", "headers": {"a": "b"}}, "go only to a 'webhook'"),
        ({"webhook": "http://u:p@w", "headers": {"Authorization": "b"}}, "Keep one"),
        ({"webhook": "http://w", "headers": {"Webhook-Id": "b"}}, "sets itself"),
        ({"webhook": "http://w", "headers": {}}, "needs a 'secret'"),
    ],
)
def test_headers_that_cannot_be_sent_are_refused(keys, advice):
    with pytest.raises(PolicyError, match=advice):
        entry_with(**keys)
