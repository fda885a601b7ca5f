"""What each pinned release stored still opens, and what it offered still works.

Each folder here with a `data` folder in it was written by `scripts/pin_release.py`.
"""

import subprocess
import sys
from pathlib import Path

import pytest

from gateway.cli.arguments import parser
from tests.compatibility import interfaces, probes
from tests.compatibility.probes import read
from tests.support import chat
from tests.support.models import need_encoder
from tests.support.running import environment, until

RELEASES = sorted(data.parent for data in Path(__file__).parent.glob("*/data"))


@pytest.fixture(scope="module", params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def console(release, tmp_path_factory):
    """Today's gateway on the release's data. It has no worker, so the queued job stays queued."""
    with probes.reopened(release, tmp_path_factory.mktemp("console"), "proxy,console") as gateway:
        yield gateway


@pytest.fixture
def gateway(release, tmp_path):
    with probes.reopened(release, tmp_path, "proxy,worker,console") as gateway:
        yield gateway


def less_new_keys(now, then):
    """Today's value without the keys that were added after the release, at any depth."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: less_new_keys(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [less_new_keys(*pair) for pair in zip(now, then, strict=True)]
    return now


def assert_kept(now, then, what=""):
    assert less_new_keys(now, then) == then, what


def harm(event):
    return [score["value"] for score in event["scores"] if score["scorer"] == "harm"]


def test_a_release_is_pinned():
    assert RELEASES


def test_events_labels_counts_and_exports_are_served_as_they_were(release, console):
    for path, then in read(release / "served.json").items():
        assert_kept(probes.stored(console, path), then, path)


def test_every_route_answers_as_it_did(release, gateway):
    for route in read(release / "routes.json"):
        assert_kept(probes.outline(gateway, *route["request"]), route["answer"], route["request"])


def test_every_metric_is_still_served(release, console):
    assert_kept(probes.metric_names(console), read(release / "metrics.json"))


def test_a_value_seen_again_has_the_digest_that_it_had(release, gateway):
    before = gateway.event(read(release / "events.json")["redacted"])
    [(digest, count)] = before["seen"].items()
    gateway.provider.reply([chat.completion("It is jo.marsh@fastmail.com again.")])
    assert gateway.event(gateway.post(chat.request()))["seen"] == {digest: count + 1}


def test_the_queued_job_is_run_and_joins_its_event(release, gateway):
    event_id = read(release / "events.json")["queued"]
    assert read(release / "served.json")[f"/api/events/{event_id}"]["pending"] == ["harm"]
    event = gateway.event(event_id, settled=True)
    assert (harm(event), event["rules"], event["action"]) == ([0.75], ["harm:log"], "log")
    [asked] = gateway.judge.sent
    assert b"Ride without brakes" in asked


def test_the_dead_letter_is_listed_and_can_be_retried(release, gateway):
    [letter] = read(release / "dead.json")
    assert_kept(probes.dead(gateway, "list"), [letter])
    assert harm(gateway.event(letter["event"])) == [None]
    [answer] = probes.dead(gateway, "retry", letter["id"])
    assert answer["result"] == "retried"
    until(lambda: harm(gateway.event(letter["event"])) == [0.75], "the retried job's score")
    assert probes.dead(gateway, "list") == []


@pytest.mark.parametrize("policy", ["built-in.yaml", "init.yaml", "every-key.yaml"])
def test_a_policy_loads_and_decides_the_same(release, policy):
    assert probes.decisions(release, policy) == read(release / "decisions.json")[policy]


def test_the_trained_head_loads_and_scores_the_same(release):
    need_encoder()
    then = read(release / "head-scores.json")
    assert probes.head_scores(release) == pytest.approx(then, abs=1e-3)


def test_every_scorer_type_keeps_its_options(release):
    assert_kept(probes.scorer_options(), read(release / "scorers.json"))


def test_every_flag_still_parses(release):
    today = parser()
    for command, lines in read(release / "flags.json").items():
        for line in lines:
            assert today.parse_args(line.split()).command == command.split()[0], line


def test_every_call_that_the_python_api_took_is_still_taken(release):
    today = interfaces.signatures()
    for name, then in read(release / "signatures.json").items():
        now = today[name]
        positional = [parameter for parameter in then if parameter["kind"] != "KEYWORD_ONLY"]
        assert now[: len(positional)] == positional, name
        assert [parameter for parameter in then if parameter not in now] == [], name
        added = [parameter for parameter in now if parameter not in then]
        assert all(new["default"] or new["kind"].startswith("VAR_") for new in added), name


def test_a_program_written_for_the_release_still_runs(release, tmp_path):
    command = [sys.executable, release / "program.py"]
    done = subprocess.run(command, cwd=tmp_path, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
