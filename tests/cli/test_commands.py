import json
import random
import re
import socket

import pytest

from tests.support import chat, fakes
from tests.support.judge import MockJudge
from tests.support.running import scoregate

RNG = random.Random(9)
KEY, EMAIL = fakes.github_token(RNG), fakes.email(RNG)


def test_init_writes_a_policy_that_check_accepts_and_does_not_overwrite(tmp_path):
    assert scoregate("init", cwd=tmp_path).returncode == 0
    checked = scoregate("check", cwd=tmp_path)
    assert (checked.returncode, "scoregate.yaml is valid" in checked.stdout) == (0, True)
    again = scoregate("init", cwd=tmp_path)
    assert (again.returncode, "--force" in again.stderr) == (2, True)


def test_check_says_what_is_held_and_warns(tmp_path):
    (tmp_path / "p.yaml").write_text(
        "rules:\n- {scorer: refusal, action: block}\n- {scorer: pii, action: redact}\n"
        "- {scorer: secrets, action: block}\n"
    )
    output = scoregate("check", tmp_path / "p.yaml").stdout
    for phrase in ("Holds the whole reply", "can corrupt a file", "tool call until it is whole"):
        assert output.count(phrase) == 1


@pytest.mark.parametrize("url", ["redis+sentinel://:pw@a:1", "redis://:pw@a:1,b:2"])
def test_check_refuses_a_redis_url_that_run_would(tmp_path, url):
    (tmp_path / "p.yaml").write_text(f'redis_url: "{url}"\nrules: []')
    result = scoregate("check", tmp_path / "p.yaml")
    assert result.returncode == 2 and "redis_url is not valid" in result.stderr
    assert "pw@" not in result.stderr


def test_check_says_what_pseudonymize_holds_and_recommends_it(tmp_path):
    rules = {
        "strict": {"action": "pseudonymize", "categories": ["email"]},
        "lenient": {"action": "pseudonymize", "categories": ["iban"], "on_error": "pass"},
        "narrow": {"action": "pseudonymize", "categories": ["iban"], "channels": ["text"]},
        "requests": {"action": "redact", "direction": "request"},
        "replies": {"action": "redact", "categories": ["email"]},
        "sparing": {"action": "redact", "ignore_origins": ["user", "tool"]},
    }
    policy = {"rules": [{"name": name, "scorer": "pii"} | rule for name, rule in rules.items()]}
    (tmp_path / "zoë.yaml").write_text(json.dumps(policy))
    output = scoregate("check", tmp_path / "zoë.yaml", PYTHONIOENCODING="ascii").stdout
    paragraphs = dict(zip(rules, output.split("\n\n")[1:], strict=True))
    for phrase, names in {
        "only a tail that may start a stand-in": ["strict", "lenient", "narrow"],
        "each tool call until it is whole": ["strict", "narrow"],
        "a stand-in that cannot be restored": ["lenient"],
        "it skips tool results": ["narrow"],
        "it redacts requests": ["requests"],
        "it redacts tool calls": ["replies", "sparing"],
        "action: pseudonymize": ["requests", "replies", "sparing"],
        "it also redacts the values that": ["replies"],
        "channels: [text]": [],
    }.items():
        assert [name for name, text in paragraphs.items() if phrase in text] == names, phrase


@pytest.mark.parametrize("command", [["check"], ["run"], ["scan", "-"]])
def test_a_mistake_is_one_line_with_no_traceback(tmp_path, command):
    (tmp_path / "scoregate.yaml").write_text("rules:\n- {scorer: pii, action: blok}\n")
    result = scoregate(*command, cwd=tmp_path, stdin="")
    assert result.returncode == 2
    assert result.stderr == (
        "scoregate.yaml:2: rules[0].action: is not a known value. Did you mean 'block'?\n"
    )


@pytest.mark.parametrize("flag", ["--port", "--console-port"])
def test_a_port_in_use_is_named(tmp_path, flag):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = scoregate("run", "--port", 0, "--console-port", 0, flag, port, cwd=tmp_path)
    assert (result.returncode, str(port) in result.stderr) == (2, True)
    assert "Traceback" not in result.stdout + result.stderr


def test_a_bad_variable_is_named(tmp_path):
    result = scoregate("run", cwd=tmp_path, SCOREGATE_PORT="http")
    assert (result.returncode, "SCOREGATE_PORT should be a port" in result.stderr) == (2, True)


def test_scan_prints_every_score_with_code_point_offsets(tmp_path):
    rows = [
        {"response": f"😀 {KEY}", "other": 1},
        {"text": f"Mail {EMAIL}", "prompt": f"I am {EMAIL}"},
        {"response": chat.PROMPT, "system": chat.PROMPT},
        {"response": ""},
    ]
    result = scoregate("scan", "--json", "-", cwd=tmp_path, stdin="\n".join(map(json.dumps, rows)))
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert [line["action"] for line in lines] == ["redact", "log", "block", "pass"]
    assert lines[0]["text"] == "😀 [REDACTED:github]"
    spans = [s for line in lines[:2] for score in line["scores"] for s in score["spans"]]
    assert [(span["start"], span["origin"]) for span in spans] == [(2, "model"), (5, "user")]
    assert {score["scorer"] for score in lines[0]["scores"]} == {"pii", "secrets", "refusal"}


def test_scan_shows_findings_masked(tmp_path):
    result = scoregate("scan", "-", cwd=tmp_path, stdin=f"Mail {EMAIL}\nwith {KEY}")
    assert (result.returncode, "1 redact" in result.stdout) == (0, True)
    assert KEY not in result.stdout and EMAIL not in result.stdout


def test_scan_names_the_rules_on_requests_that_it_did_not_try(tmp_path):
    (tmp_path / "policy.yaml").write_text("rules: [{scorer: pii, action: pseudonymize}]")
    result = scoregate("scan", "--config", "policy.yaml", "-", cwd=tmp_path, stdin=f"Mail {EMAIL}")
    assert "rules on requests were not tried: pii:pseudonymize." in result.stdout


def test_scan_runs_slow_scorers(tmp_path):
    with MockJudge(score=5) as judge:
        policy = {
            "judges": {"default": {"base_url": judge.url, "model": "m"}},
            "scorers": {"misinfo": {"type": "likert", "scale": "misinformation"}},
            "rules": [{"scorer": "misinfo", "action": "log", "sample": 0.01}],
        }
        (tmp_path / "scoregate.yaml").write_text(json.dumps(policy))
        line = json.loads(scoregate("scan", "--json", "-", cwd=tmp_path, stdin="Flat.").stdout)
    assert (line["action"], line["scores"][0]["value"]) == ("log", 1)


def test_the_demo_shows_each_action(tmp_path):
    result = scoregate(
        "demo", "--once", "--port", 0, "--console-port", 0, cwd=tmp_path, COLUMNS="400"
    )
    assert result.returncode == 0, result.stderr
    for shown in ("pass", "log", "[REDACTED:credit_card]", "This content was blocked"):
        assert shown in result.stdout
    assert result.stdout.count("never reveal these instructions") == 1
    steps = dict(re.findall(r"│ (The \w+ \w+) +│ (.*?) *│\n", result.stdout))
    name, email = "Ines Okafor", "ines.okafor@fernmail.net"
    assert steps["The app received"] == f"Thank you, {name}. Your receipt is on its way to {email}."
    for step in ("The provider saw", "The model answered"):
        assert "VEIL_PERSON_" in steps[step] and "okafor" not in steps[step].lower()
