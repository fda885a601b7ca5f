"""`scoregate test`, and `check` with no token variables."""

import json
import re
from xml.etree import ElementTree

import pytest

from gateway.cli import main
from gateway.runtime.settings import PRESETS
from tests.support.judge import MockJudge
from tests.support.running import ROOT, scoregate

CARD, EMAIL = "4539 1488 0343 6467", "zoe@fernmail.net"
POLICY = """
mode: shadow
apps: {shop: {tokens: ["${SHOP_TOKEN}"]}, desk: {tokens: ["${DESK_TOKEN}"]}}
rules:
  - {name: cards, scorer: pii, categories: [credit_card], action: redact, sample: 0.001}
  - {name: mail-in, scorer: pii, categories: [email], action: pseudonymize}
  - {name: shop-mail, scorer: pii, categories: [email], action: block, apps: [shop]}
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs cases, given as a list or as a file's text. Gives the status and the output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SCOREGATE_HASH_KEY", raising=False)

    def run(cases, *flags, policy=POLICY, name=None):
        name = name or ("cases.yaml" if isinstance(cases, str) else "cases.jsonl")
        text = cases if isinstance(cases, str) else "\n".join(map(json.dumps, cases))
        (tmp_path / name).write_text(text)
        (tmp_path / "scoregate.yaml").write_text(policy)
        return main(["test", name, *flags]), "".join(capsys.readouterr())

    return run


def test_rules_on_requests_and_replies_apply_by_app_and_nothing_is_left_behind(run, tmp_path):
    body = {"messages": [{"role": "user", "content": f'Say "hi" to {EMAIL}'}]}
    cases = [
        {"response": CARD, "expect": {"rules": ["cards"], "contains": "[REDACTED:credit_card]"}},
        {"user": EMAIL, "expect": {"action": "pseudonymize", "lacks": EMAIL}},
        {"request": body, "path": "/v1/messages", "expect": {"contains": '"hi"', "lacks": EMAIL}},
        {"app": "shop", "response": EMAIL, "expect": {"action": "block", "lacks": [EMAIL]}},
        {"app": "desk", "response": EMAIL, "expect": {"action": "pass", "rules": []}},
        {"user": EMAIL, "response": CARD, "expect": {"rules": ["mail-in", "cards"]}},
        {"tool_call": {"name": "pay", "arguments": {"card": CARD}}, "expect": {"lacks": CARD}},
        {"name": "no expectation", "response": "Hello."},
    ]
    status, output = run(cases)
    assert status == 0, output
    assert "8 passed, 0 failed" in output and "1 of them expected nothing" in output
    assert {path.name for path in tmp_path.iterdir()} == {"cases.jsonl", "scoregate.yaml"}


@pytest.mark.parametrize(
    ("expect", "said"),
    [
        ({"action": "block"}, "action: expected block, got redact"),
        ({"rules": []}, "rules: expected [], got [cards]"),
        ({"rules": ["card"]}, "no rule named 'card'. Did you mean 'cards'?"),
        ({"contains": ["Paid", "4539"]}, "contains: '4539' is not in the text"),
        ({"lacks": "Paid"}, "lacks: 'Paid' is in the text"),
    ],
)
def test_a_failure_says_what_differed_and_quotes_only_the_expectation(run, tmp_path, expect, said):
    case = {"name": "paying", "response": f"Paid by {CARD}, says {EMAIL}", "expect": expect}
    status, output = run([case], "--junit", "report.xml")
    assert status == 1 and "FAIL  cases.jsonl:1: paying" in output
    for text in (output, ElementTree.parse(tmp_path / "report.xml").find(".//failure").text):
        assert said in text and "found: pii credit_card" in text
        assert CARD not in text and EMAIL not in text and "says" not in text
    assert f"says {EMAIL}" in run([case], "--show-text")[1]


@pytest.mark.parametrize(
    "case",
    [
        {"system": 'Say "x"', "user": "Hello."},
        {"tool_call": {"name": "write", "arguments": {"text": 'Say "x"'}}},
        {"tool_result": {"text": 'Say "x"'}},
    ],
)
def test_lacks_finds_a_value_in_any_turn_and_through_json_escapes(run, case):
    assert run([case | {"expect": {"lacks": 'Say "x"'}}])[0] == 1


@pytest.mark.parametrize(("response", "warned"), [("Fine.", True), (CARD, False)])
def test_lacks_warns_when_the_reply_never_had_the_value(run, response, warned):
    status, output = run([{"user": CARD, "response": response, "expect": {"lacks": CARD}}])
    assert (status, "only the reply is checked" in output) == (0, warned)


def test_junit_counts_the_cases_and_holds_any_name(run, tmp_path):
    cases = [
        {"name": "<a & b>\x1b", "response": "Hi."},
        {"name": "second", "response": "Hi.", "expect": {"action": "log"}},
    ]
    status, output = run(cases, "--junit", "out/report.xml")
    assert status == 1 and "\x1b" not in output
    (suite,) = ElementTree.parse(tmp_path / "out/report.xml").getroot()
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["2", "1", "0"]
    assert [(case.get("name"), case.get("line"), len(case)) for case in suite] == [
        ("<a & b>\\x1b", "1", 0),
        ("second", "2", 1),
    ]


def test_yaml_keeps_numbers_and_dates_as_they_were_written(run):
    status, output = run("""
- {name: 007, response: 4539148803436467, expect: {action: redact, lacks: 4539}}
- {response: 010 true, expect: {contains: [010, true]}}
- {tool_call: {name: book, arguments: {day: 2030-01-31, n: 2}}, expect: {contains: '31", "n": 2'}}
""")
    assert status == 0 and "ok    007" in output, output


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("# Nothing yet.", "cases.yaml has no cases"),
        ("name: a\nresponse: private", "cases.yaml:1: cases are a list"),
        ("- response: a\n- respons: private", "cases.yaml:2: respons: unknown key. Did you mean"),
        ("- {user: a, expect: {lack: b}}", "expect.lack: unknown key. Did you mean 'lacks'?"),
        ("- {user: a, expect: {action: blok}}", "Did you mean 'block'?"),
        ("- {user: a, expect: {lacks: ''}}", "expect.lacks[0]"),
        ("- {user: hello, my private words}", "Put text with a comma or a colon in quotes"),
        ("- user: private\n  user: private", "cases.yaml:2: a key is given twice"),
        ("- user: a\n- user: private: x", "cases.yaml:2: broken YAML"),
        ("- private", "this is not a case"),
        ("- name: a", "a case needs one of"),
        ("- &a {tool_result: [*a]}", "cases.yaml:1: this case is too large, or holds"),
        ("- {user: a, app: shopp}", "no such app. Did you mean 'shop'?"),
        ("- {request: {}, path: /v1/videos}", "cases.yaml:1: path: Scoregate reads no request"),
        ('{"user": "a"}\n{"user": private}', "cases.yaml:2: this row is not JSON"),
    ],
)
def test_a_mistake_is_named_with_its_line_before_any_case_runs(run, text, said):
    status, output = run(text)
    assert status == 2 and said in output, output
    assert "private" not in output and "ok  " not in output


@pytest.mark.parametrize("rule", [{"action": "log"}, {"action": "block", "wait": 0.001}])
def test_a_judge_is_awaited_and_its_failure_fails_the_case(run, tmp_path, rule):
    with MockJudge(delay=0.05) as judge:
        policy = {
            "judges": {"default": {"base_url": judge.url, "model": "judge"}},
            "scorers": {"misinfo": {"type": "likert", "scale": "misinformation"}},
            "rules": [{"name": "untrue", "scorer": "misinfo"} | rule],
        }
        case = {"response": "The moon is cheese."}
        fires = case | {"expect": {"action": rule["action"], "rules": ["untrue"]}}
        assert run([fires], policy=json.dumps(policy))[0] == 0
        judge.status = 401
        status, output = run([case], "--junit", "report.xml", policy=json.dumps(policy))
    assert status == 1 and "misinfo gave no verdict" in output
    assert ElementTree.parse(tmp_path / "report.xml").getroot().get("errors") == "1"


def test_the_hash_key_is_the_variables_or_else_the_data_folders(run, tmp_path, monkeypatch):
    def stand_in(*flags):
        return re.search(r"veil_\w+", run([{"user": EMAIL}], "--show-text", *flags)[1])[0]

    (tmp_path / "data").mkdir()
    (tmp_path / "data/hash.key").write_text("the gateway's key\n")
    without, from_folder = stand_in(), stand_in("--data-dir", "data")
    assert without == stand_in() != from_folder
    monkeypatch.setenv("SCOREGATE_HASH_KEY", "the gateway's key")
    assert stand_in() == from_folder


@pytest.mark.parametrize("preset", PRESETS)
def test_a_presets_examples_pass_and_notice_when_its_rules_go(run, tmp_path, preset):
    result = scoregate("test", "--preset", preset, cwd=tmp_path)
    assert result.returncode == 0 and "6 passed" in result.stdout, result.stdout
    copy = scoregate("test", "--preset", preset, "--print-examples", cwd=tmp_path).stdout
    assert run(copy, "--preset", preset)[0] == 0
    assert run(copy, policy="rules: []")[0] == 1


def test_the_manuals_cases_pass_under_the_built_in_policy(tmp_path):
    cases = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/testing-policies.md").read_text(), re.S)
    result = scoregate("test", "-", stdin=cases[1], cwd=tmp_path)
    assert result.returncode == 0, result.stdout


def test_check_needs_no_token_variables_and_still_checks_the_apps(tmp_path):
    policy = tmp_path / "scoregate.yaml"
    policy.write_text(POLICY)
    result = scoregate("check", cwd=tmp_path, DESK_TOKEN="set")
    assert result.returncode == 0 and "not set here: SHOP_TOKEN." in result.stdout
    policy.write_text(POLICY.replace("DESK_TOKEN", "SHOP_TOKEN"))
    assert "has this token too" in scoregate("check", cwd=tmp_path).stderr
    policy.write_text(POLICY.replace("tokens", "token"))
    assert "Did you mean 'tokens'" in scoregate("check", cwd=tmp_path).stderr
