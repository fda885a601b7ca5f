"""The real gateway, in a process of its own."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx2
import openai
from prometheus_client.parser import text_string_to_metric_families

from tests.support.stored import everything_in

BIN = Path(sys.executable).parent
ROOT = Path(__file__).resolve().parents[2]
TOKEN = "console-token-for-tests"
_CONSOLE = re.compile(r"(http://\S+)/(api/events|healthz)")
_MAX_HELD_PORTS = 64 if sys.platform == "linux" else 0
_held_ports = []


def environment(**extra):
    keep = {
        name: value
        for name, value in os.environ.items()
        if not name.lower().endswith("_proxy") and not name.startswith("SCOREGATE_")
    }
    return keep | extra


def scoregate(*arguments, cwd=None, stdin=None, **variables):
    return subprocess.run(
        [BIN / "scoregate", *map(str, arguments)],
        cwd=cwd,
        input=stdin,
        env=environment(**variables),
        capture_output=True,
        text=True,
        timeout=120,
    )


def free_port():
    """A port that a server can be started on, and that tests beside this one will not be given.

    Linux lets a server listen where a socket is only bound, if both have SO_REUSEADDR, and it
    gives a bound port to nobody who asks for any. So the port is safe across a restart too.
    """
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    port = holder.getsockname()[1]
    _held_ports.append(holder)
    if len(_held_ports) > _MAX_HELD_PORTS:
        _held_ports.pop(0).close()
    return port


def until(condition, what, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


class Running:
    def __init__(self, folder, policy, *flags, mitmdump=False, **variables):
        self.folder = folder
        self.data = folder / "data"
        (folder / "policy.yaml").write_text(json.dumps(policy))
        self._variables = environment(
            SCOREGATE_CONFIG=str(folder / "policy.yaml"),
            SCOREGATE_DATA_DIR=str(self.data),
            SCOREGATE_CONSOLE_PORT="0",
            SCOREGATE_CONSOLE_TOKEN=TOKEN,
            **{"SCOREGATE_GRACE": "0"} | variables,  # Tests leave streams open.
        )
        self._command = [BIN / "scoregate", "run", "--port", "0", *flags]
        if mitmdump:
            script = ROOT / "addons" / "scoregate.py"
            self._command = [BIN / "mitmdump", "-s", script, "-p", "0", *flags]
            self._command += ["--set", f"confdir={self.data / 'ca'}"]

    def __enter__(self):
        with (self.folder / "output").open("wb") as output:
            self.process = subprocess.Popen(
                self._command, env=self._variables, stdout=output, stderr=output, cwd=self.folder
            )
        try:
            until(lambda: _CONSOLE.search(self.output) or self.process.poll(), "the banner")
            assert self.process.poll() is None, self.output
        except BaseException:
            self.process.kill()
            raise
        if proxy := re.search(r"HTTPS_PROXY=(\S+)", self.output):
            self.url = proxy[1]
            self.port = int(self.url.rpartition(":")[2])
        self.console = _CONSOLE.search(self.output)[1]
        self.bundle = self.data / "ca" / "bundle.pem"
        self.http = httpx2.Client(trust_env=False, timeout=30)
        return self

    def __exit__(self, *exception):
        self.http.close()
        self.process.terminate()
        try:
            self.process.wait(20)
        finally:
            self.process.kill()
        assert "Traceback" not in self.output and "crashed" not in self.output, self.output[-3000:]

    @property
    def output(self):
        return (self.folder / "output").read_text()

    def openai(self, upstream="mock", **options):
        client = httpx2.Client(trust_env=False)
        base_url = f"{self.url}/{upstream}/v1"
        return openai.OpenAI(base_url=base_url, api_key="unused", http_client=client, **options)

    def post(self, body, path="/mock/v1/chat/completions", **options):
        return self.http.post(self.url + path, json=body, **options)

    def api(self, path):
        return self.http.get(f"{self.console}{path}", headers={"authorization": f"Bearer {TOKEN}"})

    def rewrite(self, policy):
        (self.folder / "policy.yaml").write_text(json.dumps(policy))

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        families = text_string_to_metric_families(self.api("/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )

    def event(self, response, settled=False, seconds=30):
        """The stored event of a response, or of an id."""
        event_id = response if isinstance(response, str) else response.headers["x-scoregate-id"]

        def stored():
            found = self.api(f"/api/events/{event_id}")
            event = found.json() if found.status_code == 200 else None
            return event if event and not (settled and event["pending"]) else None

        return until(stored, f"event {event_id}", seconds)

    def everything_kept(self):
        return self.output.encode() + everything_in(self.data)
