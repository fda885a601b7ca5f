"""Installs pinned copies of the agents under .tools/agents, where later runs find them."""

import fcntl
import shutil
import subprocess
import sys

import pytest

from tests.support.running import ROOT

FOLDER = ROOT / ".tools" / "agents"
UV = ROOT / ".tools" / "bin" / "uv"


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


def from_npm(package, version):
    """The folder of the package's programs."""
    require("node", "npm")
    node = subprocess.check_output(["node", "--version"], text=True).strip()
    if int(node[1:].partition(".")[0]) < 20:
        pytest.skip(f"the agents need Node 20 or newer, and this is {node}")
    folder = FOLDER / f"{package.rpartition('/')[2]}-{version}"
    flags = ("--no-audit", "--no-fund", "--prefix", folder)
    _install_once(folder, ["npm", "install", *flags, f"{package}@{version}"])
    return folder / "node_modules" / ".bin"


def from_pypi(package, version, *plugins):
    """The folder of the package's programs, in an environment of its own."""
    require(UV)
    folder = FOLDER / f"{package}-{version}"
    pins = (f"{package}=={version}", *plugins)
    _install_once(
        folder,
        [UV, "venv", "--no-project", "--python", sys.executable, folder],
        [UV, "pip", "install", "--no-config", "--python", folder, *pins],
    )
    return folder / "bin"


def _install_once(folder, *commands):
    FOLDER.mkdir(parents=True, exist_ok=True)
    finished = folder / ".installed"
    with (FOLDER / f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Parallel tests may want the same agent.
        if finished.exists():
            return
        shutil.rmtree(folder, ignore_errors=True)
        for command in commands:
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode:
                pytest.skip(f"cannot install {folder.name}: {done.stderr[-1000:]}")
        finished.touch()
