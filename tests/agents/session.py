"""Runs one agent on the project, under `scoregate exec`, against the scripted model."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from ruamel.yaml import YAML

from tests.agents import project
from tests.agents.installs import require
from tests.agents.isolation import isolated, require_namespaces
from tests.agents.model import ScriptedModel
from tests.agents.server import ModelServer
from tests.proxy.peers import Authority
from tests.support.running import BIN, Running

_TIME_LIMIT = ("timeout", "--kill-after=10", "120")
_GIT_CONFIG = "[user]\nname = Billing Bot\nemail = billing-bot@users.noreply.github.com\n"


@dataclass
class Session:
    """What happened, as the user, the provider and the gateway each saw it."""

    folder: Path
    """The project, as the agent left it."""
    commands: list[subprocess.CompletedProcess]
    received: list[str]
    """Every request that reached the provider: its path, headers and body."""
    shown: list[str]
    """The text of each request that the model answered."""
    script_errors: list[str]
    events: list[dict]


def run(agent, scratch):
    """Skips the test if the agent cannot be installed or isolated."""
    require("git")
    require_namespaces()
    return isolated(_run_isolated, agent, agent.install(), scratch)


def _run_isolated(agent, programs, scratch):
    folder, home = scratch / "project", scratch / "home"
    project.create(folder, agent.instructions_file)
    home.mkdir()
    (scratch / "tmp").mkdir()
    (home / ".gitconfig").write_text(_GIT_CONFIG)
    variables = {
        "PATH": f"{programs}:{os.environ['PATH']}",
        "HOME": str(home),
        "TMPDIR": str(scratch / "tmp"),
        "PWD": str(folder),
        "LANG": "C.UTF-8",
    }

    def call(*command, check=False):
        return subprocess.run(
            [*_TIME_LIMIT, *command],
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=check,
        )

    for git in ("init", "add settings.py", "commit --message Start"):
        call("git", *git.split(), check=True)

    model = ScriptedModel(agent.api, agent.steps(folder))
    authority = Authority(scratch)
    with ModelServer(model, authority.server()) as provider:
        variables |= agent.configure(home, provider.url)
        # `exec --preset` knows only the real providers, so the preset is written out to add one.
        policy = scratch / "coding-agent.yaml"
        call(BIN / "scoregate", "init", "--preset", "coding-agent", policy, check=True)
        _extend(policy, provider.url, agent.more_rules)
        gateway = (BIN / "scoregate", "exec", "--config", policy, "--enforce")
        gateway += ("--upstream-ca", authority.root, "--data-dir", scratch / "data")
        commands = [call(*gateway, "--", *command) for command in agent.commands()]

    events = _stored_events(scratch)
    errors = model.errors + [f"a step was never asked for: {step}" for step in model.steps]
    return Session(folder, commands, provider.received, model.shown, errors, events)


def _extend(path, url, rules):
    yaml = YAML()
    policy = yaml.load(path)
    policy.setdefault("upstreams", {})["mock"] = {"url": url}
    policy["rules"].extend(rules)
    yaml.dump(policy, path)


def _stored_events(scratch):
    """The events in the data folder, oldest first, read through a console started on it."""
    with Running(scratch, {"rules": []}) as running:
        listed = running.api("/api/events").json()["events"]
        return [running.event(event["id"]) for event in reversed(listed)]
