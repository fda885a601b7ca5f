"""A digest from a running gateway's event, allowed in each command and in a worker."""

import json

import pytest

from gateway import scan
from gateway.core.conversation import Conversation
from gateway.runtime.gateway import Gateway
from gateway.runtime.settings import Settings
from tests.support import chat
from tests.support.provider import Provider
from tests.support.running import Running, scoregate

EMAIL, OTHER = "jane.doe@fastmail.com", "omar.haddad@fastmail.com"
REPLIES = [f"Ask {EMAIL}.", f"Ask {EMAIL} or {OTHER}."]
RULES = {"mode": "enforce", "rules": [{"scorer": "pii", "action": "redact"}]}
WARNING = "no digest under 'allow' can match"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It has a gateway's `data`, and a policy that allows the first reply's value."""
    folder = tmp_path_factory.mktemp("digests")
    events = []
    with (
        Provider() as provider,
        Running(folder, RULES | {"upstreams": {"mock": {"url": provider.url}}}) as gateway,
    ):
        for text in REPLIES:
            provider.reply(lambda seen, text=text: [chat.completion(text)])
            events.append(gateway.event(gateway.post(chat.request())))
    allow = [{"digest": events[0]["scores"][0]["spans"][0]["digest"]}]
    (folder / "scoregate.yaml").write_text(
        json.dumps(RULES | {"scorers": {"pii": {"allow": allow}}})
    )
    (folder / "rows.jsonl").write_text("\n".join(json.dumps({"response": r}) for r in REPLIES))
    return folder


def test_scan_allows_it_with_the_key_and_warns_without(folder):
    done = scoregate("scan", "rows.jsonl", "--json", "--data-dir", "data", cwd=folder)
    texts = [json.loads(line)["text"] for line in done.stdout.splitlines()]
    assert (texts, done.stderr) == ([REPLIES[0], f"Ask {EMAIL} or [REDACTED:email]."], "")
    done = scoregate("scan", "rows.jsonl", "--json", cwd=folder)
    assert EMAIL not in done.stdout and WARNING in done.stderr


def test_check_warns_without_a_key(folder):
    assert WARNING in scoregate("check", cwd=folder).stderr


def test_a_case_passes_with_the_key(folder):
    cases = [{"name": "ours", "response": REPLIES[0], "expect": {"action": "pass"}}]
    (folder / "cases.yaml").write_text(json.dumps(cases))
    assert scoregate("test", "cases.yaml", "--data-dir", "data", cwd=folder).returncode == 0


def test_replay_decides_from_stored_digests_though_the_text_was_masked(folder):
    report = json.loads(scoregate("replay", "--json", "--data-dir", "data", cwd=folder).stdout)
    assert [report[n] for n in ("newly_passed", "unchanged", "not_replayable")] == [1, 1, 0]


@pytest.mark.parametrize(("data", "found"), [("data", 0), ("new", 1)])
def test_a_worker_has_the_key_though_it_sees_no_exchange(folder, data, found):
    flags = {"config": folder / "scoregate.yaml", "data_dir": folder / data}
    flags |= {"roles": "worker", "console_port": "0"}
    gateway = Gateway(Settings.from_variables(flags={k: str(v) for k, v in flags.items()}))
    gateway.start()
    try:
        for _ in range(2):
            scanner = gateway.policy.scorers["pii"].span.scanner(Conversation())
            assert len(scanner.feed(REPLIES[0], True)) == found
            gateway.reload()
    finally:
        gateway.stop()


def test_a_gateway_warns_that_its_new_key_matches_no_digest(folder, tmp_path):
    with Running(tmp_path, json.loads((folder / "scoregate.yaml").read_text())) as gateway:
        assert WARNING in gateway.output


def test_python_takes_the_key_from_the_environment_or_warns(folder, monkeypatch):
    text = (folder / "scoregate.yaml").read_text()
    monkeypatch.delenv("SCOREGATE_HASH_KEY", raising=False)
    with pytest.warns(UserWarning, match=WARNING):
        assert scan(REPLIES[0], policy=text).action == "redact"
    monkeypatch.setenv("SCOREGATE_HASH_KEY", (folder / "data" / "hash.key").read_text())
    assert scan(REPLIES[0], policy=text + "\n").action == "pass"
