"""Calls a function in a network namespace that has only loopback.

The mock provider, the gateway and the agent all run in there, so an agent can reach nothing else.
A PID namespace ends whatever the agent leaves running.
"""

import os
import pickle
import subprocess
import sys

import pytest

from tests.agents.installs import require
from tests.support.running import ROOT

_UNSHARE = ("unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child")


def require_namespaces():
    require("unshare", "ip")
    tried = subprocess.run([*_UNSHARE, "true"], capture_output=True, text=True)
    if tried.returncode:
        pytest.skip(f"cannot make a network namespace: {tried.stderr.strip()}")


def isolated(function, *arguments):
    """The function's result. The function, its arguments and its result must pickle."""
    done = subprocess.run(
        [*_UNSHARE, sys.executable, "-m", __name__],
        input=pickle.dumps((function, arguments)),
        stdout=subprocess.PIPE,
        cwd=ROOT,
        env={"PATH": os.environ["PATH"]},
        check=True,
    )
    return pickle.loads(done.stdout)


if __name__ == "__main__":
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    addresses = subprocess.check_output(["ip", "-oneline", "address"], text=True).splitlines()
    assert {line.split()[1] for line in addresses} == {"lo"}, addresses
    function, arguments = pickle.load(sys.stdin.buffer)
    pickle.dump(function(*arguments), sys.stdout.buffer)
