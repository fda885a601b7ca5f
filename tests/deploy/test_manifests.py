"""What the files in deploy/ name has to exist."""

import re

import pytest

from gateway.cli.arguments import parser
from gateway.policy.loading import load
from gateway.runtime.settings import PARSERS, Settings
from tests.support.deployment import DEPLOY, compose_services, pods


def commands():
    unit = (DEPLOY / "systemd/scoregate.service").read_text()
    yield re.search(r"^ExecStart=(.*)", unit, re.MULTILINE)[1].split()[1:]
    yield from (each["command"] for each in compose_services().values() if "build" in each)
    yield from (pods()[name]["containers"][0]["args"] for name in ("proxy", "worker", "console"))


def settings_of(command):
    return Settings.from_variables({}, vars(parser().parse_args(command)))


@pytest.mark.parametrize("command", list(commands()), ids=" ".join)
def test_run_takes_every_flag(command):
    assert command[0] == "run"
    assert settings_of(command).roles


def test_run_reads_every_variable():
    files = [path for path in DEPLOY.rglob("*") if path.is_file() and path.name != "check"]
    text = "".join(path.read_text() for path in [*files, DEPLOY.parent / "docs/deploy.md"])
    named = set(re.findall(r"SCOREGATE_\w+", text))
    assert named and named <= {f"SCOREGATE_{name.upper()}" for name in PARSERS}


def test_nothing_is_killed_before_its_drain_is_over():
    unit = (DEPLOY / "systemd/scoregate.service").read_text()
    allowed = [
        int(re.search(r"TimeoutStopSec=(\d+)", unit)[1]),
        *(int(s["stop_grace_period"][:-1]) for s in compose_services().values() if "build" in s),
        *(pods()[name]["terminationGracePeriodSeconds"] for name in ("proxy", "worker", "console")),
    ]
    for command, seconds in zip(commands(), allowed, strict=True):
        settings = settings_of(command)
        assert settings.drain_delay + settings.grace + 15 < seconds, (
            command
        )  # 15 s for a slow flush.


@pytest.mark.parametrize("file", ["compose/policy/policy.yaml", "kubernetes/policy.yaml"])
def test_the_policies_load(file):
    variables = {"REDIS_URL": "redis://redis", "APP_TOKEN": "a-token"}
    assert load((DEPLOY / file).read_text(), variables=variables).rules
