"""Replaying what a real gateway recorded."""

import json
import random

import httpx2
import pytest

from tests.support import chat, fakes
from tests.support.judge import MockJudge
from tests.support.provider import Provider
from tests.support.running import Running, scoregate

EMAIL = fakes.email(random.Random(5))
REPLIES = {
    "clean": "Your parcel is on its way.",
    "code": "Use \x1b[2J SHOPTEST-42 at the till.",
    "email": f"Write to {EMAIL} about SHOPTEST-7.",
    "thought": {"content": "Done.", "reasoning_content": f"It is {EMAIL}."},
}
OLD = [{"scorer": "pii", "action": "redact"}]
CODE = {"code": {"type": "regex", "patterns": {"code": r"SHOPTEST-\d+"}}}


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    found = {}
    for record in ("excerpt", "masked", "full"):
        folder = tmp_path_factory.mktemp(record)
        with Provider() as provider:
            policy = {"upstreams": {"mock": {"url": provider.url}}, "record": record, "rules": OLD}
            with Running(folder, policy) as gateway:
                names = {}
                for name, reply in REPLIES.items():
                    provider.reply([chat.completion(reply)])
                    response = gateway.post(chat.request(f"Tell me: {name}", chat.PROMPT))
                    names[gateway.event(response)["id"]] = name
        found[record] = gateway.data, names
    return found


@pytest.fixture
def replay(recordings, tmp_path):
    def run(record, *rules, flags=("--json",), **rest):
        data, names = recordings[record]
        path = tmp_path / "new.yaml"
        path.write_text(json.dumps({"rules": rules, **rest}))
        done = scoregate("replay", "--config", path, "--data-dir", data, *flags)
        assert done.returncode == 0, done.stderr
        assert EMAIL not in done.stdout
        if "--json" not in flags:
            return done.stdout
        result = json.loads(done.stdout)
        result["which"] = {k: {names[e["id"]] for e in v} for k, v in result["examples"].items()}
        return result

    return run


def test_the_same_policy_changes_nothing_and_needs_no_text(replay):
    result = replay("excerpt", *OLD)
    assert (result["unchanged"], result["from_stored_scores"], result["which"]) == (4, 4, {})


def test_stored_scores_follow_the_new_rules_action_and_channels(replay):
    result = replay("excerpt", {"scorer": "pii", "action": "block", "channels": "text"})
    assert result["which"] == {"newly_blocked": {"email"}, "newly_passed": {"thought"}}


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ("excerpt", {"not_replayable": set(REPLIES)}),
        ("masked", {"newly_blocked": {"code"}, "not_replayable": {"email", "thought"}}),
        ("full", {"newly_blocked": {"code", "email"}, "newly_passed": {"thought"}}),
    ],
)
def test_a_new_scorer_runs_only_on_intact_text(replay, record, expected):
    assert replay(record, {"scorer": "code", "action": "block"}, scorers=CODE)["which"] == expected


def test_changed_options_are_not_served_from_stored_scores(replay):
    scorers = {"pii": {"type": "pii", "allow": [EMAIL]}}
    assert replay("excerpt", *OLD, scorers=scorers)["not_replayable"] == 4
    assert replay("full", *OLD, scorers=scorers)["which"] == {"newly_passed": {"email", "thought"}}


def test_a_missing_verdict_matters_only_if_it_could_change_the_action(replay):
    result = replay("excerpt", *OLD, {"scorer": "code", "action": "log"}, scorers=CODE)
    assert result["which"] == {"not_replayable": {"clean", "code"}}


def test_rules_that_need_the_request_take_a_full_record(replay):
    words = {"words": {"type": "keywords", "words": ["thought"]}}
    rules = [
        {"scorer": "prompt_leak", "action": "block"},
        {"scorer": "words", "action": "block", "direction": "request"},
    ]
    for rule in rules:
        assert replay("masked", rule, scorers=words)["not_replayable"] == 4
    assert replay("full", *OLD, *rules, scorers=words)["which"] == {"newly_blocked": {"thought"}}


def test_a_new_judge_is_called_unless_told_not_to(replay):
    with MockJudge(score=5) as judge:
        rule = {"scorer": "harm", "action": "block", "wait": 5}
        rest = {
            "judges": {"default": {"base_url": judge.url, "model": "m"}},
            "scorers": {"harm": {"type": "likert", "scale": "harm"}},
        }
        assert replay("full", rule, flags=("--json", "--no-slow"), **rest)["not_replayable"] == 4
        assert judge.requests == []
        assert replay("full", rule, **rest)["newly_blocked"] == 4
        assert EMAIL not in json.dumps([request.body for request in judge.requests])


def test_examples_are_masked_by_the_new_policy_and_safe_for_a_terminal(replay):
    shown = replay("full", {"scorer": "code", "action": "block"}, scorers=CODE, flags=())
    assert "pass -> block (code:block)" in shown and "[REDACTED:code] at the till" in shown
    assert "\x1b" not in shown and "SHOPTEST" not in shown


def test_the_events_can_be_narrowed(replay):
    assert replay("excerpt", *OLD, flags=("--json", "--limit", "1", "--since", "1d"))["events"] == 1
    assert replay("excerpt", *OLD, flags=("--json", "--since", "2999-01-01"))["events"] == 0


@pytest.mark.parametrize(
    ("flags", "cause"), [((), "nowhere"), (("--since", "lately"), "--since should be like")]
)
def test_a_mistake_names_its_cause(tmp_path, flags, cause):
    done = scoregate("replay", "--data-dir", tmp_path / "nowhere", *flags, cwd=tmp_path)
    assert done.returncode == 2 and cause in done.stderr


def test_shadow_traffic_cut_streams_and_other_fields(tmp_path):
    def replay(*rules, flags=(), **rest):
        (tmp_path / "new.yaml").write_text(json.dumps({"rules": rules, **rest}))
        arguments = ("--config", "new.yaml", "--data-dir", "data", "--json", *flags)
        result = json.loads(scoregate("replay", *arguments, cwd=tmp_path).stdout)
        return {name: len(examples) for name, examples in result["examples"].items()}

    emails = {"scorer": "pii", "action": "block"}
    leaks = {"scorer": "prompt_leak", "action": "block", "mode": "enforce"}
    cited = {"content": "See this.", "annotations": [{"title": "SHOPTEST-9"}]}
    with Provider() as provider:
        upstreams = {"mock": {"url": provider.url}}
        old = {"upstreams": upstreams, "mode": "shadow", "record": "full", "rules": [emails, leaks]}
        with Running(tmp_path, old) as gateway:
            for reply in (REPLIES["email"], cited):
                provider.reply([chat.completion(reply)])
                gateway.event(gateway.post(chat.request()))
            provider.stream(chat.frames(chat.tokens(chat.PROMPT)))
            gateway.event(gateway.post(chat.request(system=chat.PROMPT)))
    assert replay(emails, leaks, mode="shadow") == {}
    assert replay(emails, leaks, mode="shadow", flags=["--enforce"]) == {"newly_blocked": 1}
    assert replay(emails, leaks | {"threshold": 0.9}, mode="shadow") == {"not_replayable": 1}
    codes = {"scorer": "code", "action": "block"}
    assert replay(codes, leaks, scorers=CODE) == {"newly_blocked": 2}


def test_pseudonymize_is_replayed_in_the_turn_that_brought_the_value(tmp_path):
    def replay(*rules, **rest):
        (tmp_path / "new.yaml").write_text(json.dumps({"rules": rules, **rest}))
        done = scoregate("replay", "new.yaml", "--data-dir", "data", "--json", cwd=tmp_path)
        examples = json.loads(done.stdout)["examples"]
        return {change: [names[e["id"]] for e in found] for change, found in examples.items()}

    hide = {"scorer": "pii", "action": "pseudonymize"}
    codes = {"scorer": "code", "action": "log"}
    first = chat.request(f"Write to {EMAIL} about the parcel.")
    later = [{"role": "assistant", "content": "Sent."}, {"role": "user", "content": "Thanks"}]
    requests = {"first": first, "resent": first | {"messages": first["messages"] + later}}
    with Provider() as provider:
        provider.reply([chat.completion(REPLIES["code"])])
        old = {"upstreams": {"mock": {"url": provider.url}}, "scorers": CODE, "record": "full"}
        with Running(tmp_path, old | {"rules": [hide, codes]}) as gateway:
            names = {gateway.event(gateway.post(r))["id"]: name for name, r in requests.items()}
            signed = {"authorization": "AWS4-HMAC-SHA256 Credential=unused, Signature=unused"}
            with httpx2.Client(proxy=gateway.url, headers=signed, trust_env=False) as http:
                blocked = gateway.event(
                    http.post(f"{provider.url}/v1/chat/completions", json=first)
                )
            names[blocked["id"]] = "signed"
    assert blocked["applied"] == "block"
    assert replay(hide, codes, scorers=CODE) == {}
    assert replay(codes, scorers=CODE) == {"newly_passed": ["first"], "not_replayable": ["signed"]}
    redact = hide | {"action": "redact", "direction": "request"}
    assert replay(redact, codes, scorers=CODE) == {"newly_redacted": ["first"]}
    scorers = CODE | {"words": {"type": "keywords", "words": ["thanks"]}}
    changes = replay(hide, hide | {"scorer": "words"}, codes, scorers=scorers)
    assert changes == {"newly_pseudonymized": ["resent"]}
