"""Lockouts through the real gateway: judges, the API, the command, the page, alerts and logs."""

import json
from contextlib import nullcontext

import pytest

from tests.support import chat
from tests.support.browser import chromium, console_page, expect
from tests.support.judge import MockJudge
from tests.support.provider import Provider
from tests.support.redis import RedisServer
from tests.support.running import TOKEN, Running, free_port, scoregate, until
from tests.support.webhook import Receiver

READ_TOKEN = "read-only-token-for-tests"
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
ODD = "<!channel> <b>u1</b>"
ENTRY = {"rules": "code", "per": "user", "after": 2, "within": "10m", "for": "2d"}


@pytest.fixture
def provider():
    with Provider() as provider:
        provider.reply([chat.completion("The code is SHOPTEST-42.")])
        yield provider


@pytest.fixture
def policy(provider):
    return {
        "upstreams": {"mock": {"url": provider.url}},
        "scorers": {"code": {"type": "regex", "patterns": {"code": r"SHOPTEST-\d+"}}},
        "rules": [{"scorer": "code", "action": "redact"}, {"scorer": "pii", "action": "log"}],
        "lockouts": [ENTRY],
    }


def ask(gateway, user=ODD, conversation="c1"):
    headers = {
        "x-scoregate-conversation": conversation,
        "traceparent": f"00-{TRACE}-00f067aa0ba902b7-01",
    }
    return gateway.post(chat.request() | {"user": user}, headers=headers)


def listed(gateway):
    return gateway.api("/api/lockouts").json()["lockouts"]


def lock_out(gateway, user=ODD):
    for _ in range(2):
        gateway.event(ask(gateway, user))
    return until(lambda: [x for x in listed(gateway) if x["subject"] == user], "the lockout")[0]


def logged(gateway, event):
    lines = (line for line in gateway.output.splitlines() if line.startswith("{"))
    return [line for line in map(json.loads, lines) if line["event"] == event]


@pytest.mark.parametrize("apart", [False, True], ids=["one process", "a worker on Redis"])
def test_a_slow_judge_stops_a_conversation(tmp_path, policy, apart):
    (tmp_path / "worker").mkdir()
    with RedisServer() if apart else nullcontext() as redis, MockJudge(100, score=5) as judge:
        policy |= {
            "redis_url": redis and redis.url,
            "judges": {"default": {"base_url": judge.url, "model": "m", "timeout": 120}},
            "scorers": {s: {"type": "likert", "scale": s} for s in ("misinformation", "harm")},
            "rules": [{"scorer": s, "action": "log"} for s in ("misinformation", "harm")],
            "lockouts": [ENTRY | {"rules": "all", "per": "conversation"}],
        }
        worker = Running(tmp_path / "worker", policy, "--roles", "worker", SCOREGATE_HASH_KEY="k")
        roles = "proxy,console" if apart else "proxy,console,worker"
        with (
            Running(tmp_path, policy, "--roles", roles, SCOREGATE_HASH_KEY="k") as gateway,
            worker if apart else nullcontext(),
        ):
            # Both judges fire on the bystander's one exchange, which is one strike.
            replies = [ask(gateway, conversation=name) for name in ("bystander", "c1", "c1")]
            assert all(reply.is_success for reply in replies) and not listed(gateway)
            judge.answer_now()
            assert all(len(gateway.event(reply, settled=True)["rules"]) == 2 for reply in replies)
            (lockout,) = until(lambda: listed(gateway), "the lockout")
            assert (lockout["per"], lockout["subject"]) == ("conversation", "c1")
            refused = ask(gateway)
            assert (refused.status_code, refused.json()["error"]["code"]) == (403, "locked_out")
            assert ask(gateway, conversation="bystander").is_success


def test_a_lockout_and_its_lift_reach_another_proxy(tmp_path, policy):
    (tmp_path / "other").mkdir()
    with RedisServer() as redis:
        policy["redis_url"] = redis.url
        with (
            Running(tmp_path, policy, SCOREGATE_HASH_KEY="k") as one,
            Running(tmp_path / "other", policy, "--roles", "proxy", SCOREGATE_HASH_KEY="k") as two,
        ):
            assert ask(one).is_success and ask(two).is_success
            (lockout,) = until(lambda: listed(one), "the lockout")
            until(lambda: ask(two).status_code == 403, "the other proxy to refuse")
            assert ask(two, "bystander").is_success
            url = f"{one.console}/api/lockouts/{lockout['id']}"
            assert one.http.delete(url, headers={"authorization": f"Bearer {TOKEN}"}).is_success
            until(lambda: ask(two).is_success, "the other proxy to hear of the lift")


def test_only_an_admin_lifts_a_lockout_by_the_api_or_the_command(tmp_path, policy):
    with Running(tmp_path, policy, SCOREGATE_CONSOLE_READ_TOKEN=READ_TOKEN) as gateway:

        def delete(token=TOKEN, **headers):
            headers["authorization"] = f"Bearer {token}"
            url = f"{gateway.console}/api/lockouts/{first['id']}"
            return gateway.http.delete(url, headers=headers).status_code

        def command(*words, token=TOKEN, console=gateway.console):
            flags = ("--console", console)
            return scoregate("lockouts", *words, *flags, SCOREGATE_CONSOLE_TOKEN=token)

        first, second = lock_out(gateway), lock_out(gateway, "u2")
        assert gateway.metric("scoregate_lockouts", per="user", enforced="true") == 2
        assert "u2" not in gateway.api("/metrics").text
        refusals = [delete("wrong"), delete(READ_TOKEN), delete(origin="http://other.example")]
        assert refusals == [401, 403, 403] and ask(gateway).status_code == 403
        assert [delete(), delete()] == [204, 404] and ask(gateway).is_success

        assert command().stdout.startswith(f"{second['id']}  user 'u2'  until ")
        assert json.loads(command("--json", token=READ_TOKEN).stdout) == second
        for done, message in (
            (command("lift", second["id"], token=READ_TOKEN), "read-only"),
            (command("lift", first["id"]), "no lockout with this id"),
            (command("lift"), "give the ids"),
            (command(token="wrong"), "does not accept"),
            (command(token=""), "set SCOREGATE_CONSOLE_TOKEN"),
            (command(console=f"http://127.0.0.1:{free_port()}"), "no console answers"),
        ):
            assert done.returncode == 2 and message in done.stderr
        assert command("lift", second["id"]).stdout == f"{second['id']} lifted\n"
        assert ask(gateway, "u2").is_success and gateway.metric("scoregate_lockouts") == 0
    assert [line["subject"] for line in logged(gateway, "lockout lifted")] == [ODD, "u2"]


def test_the_page_lists_lockouts_and_an_admin_lifts_one(tmp_path, policy):
    with (
        Running(tmp_path, policy, SCOREGATE_CONSOLE_READ_TOKEN=READ_TOKEN) as gateway,
        chromium() as browser,
    ):
        lock_out(gateway)
        with console_page(browser, gateway.console, READ_TOKEN) as page:
            page.get_by_role("link", name="Lockouts").click()
            expect(page.get_by_role("button", name="Lift")).to_be_disabled()
        with console_page(browser, gateway.console) as page:
            page.get_by_role("link", name="Lockouts").click()
            expect(page.locator("tbody tr")).to_contain_text(f"user {ODD}")
            page.get_by_role("button", name="Lift").click()
            expect(page.get_by_text("Nobody is locked out.")).to_be_visible()
        assert ask(gateway).is_success


def test_a_lockout_alerts_once_and_survives_a_restart(tmp_path, policy):
    with Receiver() as hook, Receiver() as slack, Receiver() as unrelated:
        policy["alerts"] = [
            {"rules": "code", "slack": slack.url} | hook.entry,
            {"rules": "pii"} | unrelated.entry,
        ]
        with Running(tmp_path, policy) as gateway:
            lockout = lock_out(gateway)
            ask(gateway)
            until(lambda: len(hook.requests) == len(slack.requests) == 2, "both alerts")
        (alert,), (fired,) = hook.alerts("lockout.started"), hook.alerts("rule.fired")
        assert lockout.items() <= alert.items()
        assert alert["summary"].startswith(f"User {ODD} is locked out until ")
        assert alert["summary"].endswith("after firing code:redact 2 times")
        ids = [fired[kind] for kind in ("users", "conversations", "trace_ids")]
        assert ids == [{ODD: 2}, {"c1": 2}, {TRACE: 2}]
        for request in slack.requests:
            assert b"&lt;!channel&gt;" in request.body and b"<" not in request.body
        (line,), refused = logged(gateway, "locked out"), logged(gateway, "exchange")[-1]
        assert lockout.items() <= line.items()
        ids = [refused[name] for name in ("user", "conversation", "trace_id", "lockout")]
        assert ids == [ODD, "c1", TRACE, lockout["id"]]

        with Running(tmp_path, policy) as gateway:
            assert until(lambda: listed(gateway), "the stored lockout") == [lockout]
            assert ask(gateway).status_code == 403
            lock_out(gateway, "u2")
            until(lambda: len(hook.alerts("lockout.started")) > 1, "the next lockout's alert")
        assert [alert["subject"] for alert in hook.alerts("lockout.started")] == [ODD, "u2"]
        assert not unrelated.requests


@pytest.mark.parametrize("mode", ["enforce", "shadow"])
def test_the_mode_decides_what_is_refused_and_replay_reports_no_change(tmp_path, policy, mode):
    with Receiver() as hook:
        policy |= {"mode": mode, "alerts": [{"rules": "all"} | hook.entry]}
        with Running(tmp_path, policy) as gateway:
            assert lock_out(gateway)["shadow"] == (mode == "shadow")
            assert gateway.event(response := ask(gateway))["lockout"]
            assert response.is_success == (mode == "shadow")
            (alert,) = until(lambda: hook.alerts("lockout.started"), "the alert")
    assert alert["shadow"] == alert["summary"].endswith("(shadow)") == (mode == "shadow")
    done = scoregate("replay", tmp_path / "policy.yaml", "--data-dir", gateway.data, "--json")
    report = json.loads(done.stdout)
    assert (report["events"], report["unchanged"], report["not_replayable"]) == (3, 2, 1)
    assert "lock" in next(iter(report["not_replayable_reasons"]))


def test_a_lockout_is_found_by_the_plain_id(tmp_path, policy):
    with Running(tmp_path, policy, "--enforce") as gateway:
        lock_out(gateway)
        for _ in range(2):
            gateway.event(ask(gateway, "kim@example.com"))
        (found,) = until(
            lambda: gateway.api("/api/lockouts?user=kim@example.com").json()["lockouts"], "hers"
        )
        assert found["subject"].startswith("id-") and len(listed(gateway)) == 2
        assert "no parameter" in gateway.api("/api/lockouts?usr=kim").json()["error"]
        assert gateway.api(f"/api/events?trace_id={TRACE.upper()}").json()["events"]


def test_check_describes_each_lockout(tmp_path, policy):
    policy["rules"][0]["mode"] = "shadow"
    (tmp_path / "policy.yaml").write_text(json.dumps(policy))
    said = scoregate("check", tmp_path / "policy.yaml").stdout
    assert "lock a user out for 2d after 2 exchanges within 10m that fired code:redact" in said
    assert "Warning: firings of rules in shadow mode lock nobody out: code:redact." in said
