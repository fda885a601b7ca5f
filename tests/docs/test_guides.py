"""Follows each guide as a reader would, in one shell, against the guides' mock provider.

A `console` block holds commands, each after `$ `, and their output, in which `…` matches anything.
A block that opens with the comment `# NAME` or `# Add to NAME` is a file. Other blocks are not run.
The guides' ports are swapped for free ones, and the home folder is a temporary one.
"""

import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tests.support.processes import refuses
from tests.support.running import BIN, ROOT, environment, free_port, until

GUIDES = sorted((ROOT / "docs/guides").glob("*.md"))
TOOLS = ["bash", "curl", "jq", "openssl", "sqlite3"]
FILE = re.compile(r"# (Add to )?(\w*\.\w+)\n")
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.M)
# Events and reloads arrive a moment later, so these commands may be repeated. None sends traffic.
CATCHES_UP = re.compile(r"api status|metrics \||scoregate (replay|lockouts)|.*\.backup ")
DONE = "\0"


class Shell:
    """One bash process, in which variables, functions and background jobs last between commands."""

    def __init__(self, variables):
        self._process = subprocess.Popen(
            ["bash", "-o", "pipefail"],
            cwd=ROOT,
            env=variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with self._process, suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def run(self, command):
        """Returns the command's exit status and its output."""
        self._process.stdin.write(f"{{ {command}\n}} </dev/null; printf '\\0%s\\n' $?\n")
        self._process.stdin.flush()
        output = ""
        while DONE not in output:
            line = self._process.stdout.readline()
            assert line, f"the shell ended in: {command}\n{output}"
            output += line
        output, _, status = output.rpartition(DONE)
        return int(status), output


def matches(shown, output):
    """A `…` on a line of its own stands for whole lines, and any other for part of one line."""
    lines = [
        r"(?:.*\n)+" if line == "…" else ".+".join(map(re.escape, line.split("…"))) + "\n"
        for line in shown.splitlines()
    ]
    printed = "".join(f"{line.rstrip()}\n" for line in output.splitlines())
    return re.fullmatch("".join(lines), printed) is not None


def check(shell, command, shown):
    deadline = time.monotonic() + (30 if CATCHES_UP.match(command) else 0)
    status, output = shell.run(command)
    while not matches(shown, output) and time.monotonic() < deadline:
        time.sleep(0.1)
        status, output = shell.run(command)
    assert matches(shown, output), f"$ {command}\n{output}\nThe guide shows:\n{shown}"
    assert status == 0, f"$ {command}\n{output}"


def save(shell, block):
    adding, name = FILE.match(block).groups()
    with (Path(shell.run("pwd")[1].strip()) / name).open("a" if adding else "x") as file:
        file.write(block)


@pytest.mark.parametrize("guide", GUIDES, ids=lambda path: path.stem)
def test_a_guides_commands_print_what_it_shows(guide, tmp_path):
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        pytest.skip(f"not installed: {', '.join(missing)}")
    ports = {shown: str(free_port()) for shown in ("8000", "8080", "8081")}
    text = re.sub(r"\b(8000|8080|8081)\b", lambda port: ports[port[0]], guide.read_text())
    text = text.replace(". .venv/bin/activate", f'PATH="{BIN}:$PATH"')
    variables = environment(
        HOME=str(tmp_path), SCOREGATE_PORT=ports["8080"], SCOREGATE_CONSOLE_PORT=ports["8081"]
    )
    commands = 0
    with Shell(variables) as shell:
        for block in MarkdownIt().parse(text):
            if block.type == "fence" and FILE.match(block.content):
                save(shell, block.content)
            elif block.type == "fence" and block.info == "console":
                for command, shown in COMMAND.findall(block.content):
                    check(shell, command, shown)
                    commands += 1
                    if command.startswith("python mock_provider.py"):
                        until(lambda: not refuses(int(ports["8000"])), "the mock provider")
        assert shell.run("jobs -rp") == (0, ""), "the guide leaves a process running"
    assert commands == len(re.findall(r"^\s*\$ ", text, re.M)) > 0


@pytest.mark.parametrize(
    ("shown", "output", "expected"),
    [
        ("", "", True),
        ("", "a warning\n", False),
        ("id …\n", "id 4f1c", True),
        ("id …\n", "id 4f1c\na warning\n", False),
        ("a\n…\nd\n", "a\nb\nc\nd\n", True),
        ("a\n…\nd\n", "a\nb\nc\n", False),
        ("1.0\n", "100\n", False),
    ],
)
def test_only_an_ellipsis_lets_output_differ(shown, output, expected):
    assert matches(shown, output) is expected
