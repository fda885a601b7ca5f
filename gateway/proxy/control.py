"""The routes by which `scoregate exec` finds a running gateway and asks what a command did."""

import secrets
from dataclasses import asdict
from pathlib import Path
from typing import Any

from gateway.http.access import RUN_PREFIX
from gateway.policy.policy import Policy
from gateway.proxy.counts import CONTROL_PATH, TrafficCounts

_MAX_RUNS = 256


def describe(policy: Policy, bundle: Path | None) -> dict[str, Any]:
    hosts = [upstream.address.host for upstream in policy.upstreams if upstream.address]
    return {
        "policy": policy.name,
        "policy_hash": policy.hash,
        "enforced": policy.enforced,
        "bundle": str(bundle),
        "hosts": hosts + [host for upstream in policy.upstreams for host in upstream.hosts],
        "urls": {each.name: each.address.url for each in policy.upstreams if each.address},
    }


class ControlApi:
    """Opens, reports and deletes runs. Past `_MAX_RUNS`, the oldest is dropped."""

    def __init__(self) -> None:
        self.bundle: Path | None = None
        self.processes = 1
        """The number of proxy processes. With several, none sees all of a run."""
        self.runs: dict[str, TrafficCounts] = {}

    def answer(self, method: str, path: str, policy: Policy) -> dict[str, Any] | None:
        runs = f"{CONTROL_PATH}/runs"
        if (method, path) == ("POST", runs):
            if len(self.runs) >= _MAX_RUNS:  # A killed `exec` never deletes its run.
                del self.runs[next(iter(self.runs))]
            name = RUN_PREFIX + secrets.token_hex(12)
            self.runs[name] = TrafficCounts()
            return describe(policy, self.bundle) | {"run": name, "processes": self.processes}
        name = path.removeprefix(f"{runs}/")
        if name not in self.runs or method not in ("GET", "DELETE"):
            return None
        return asdict(self.runs[name] if method == "GET" else self.runs.pop(name))
