"""A real redis-server of the test's own, on loopback."""

import shutil
import signal
import socket
import subprocess
import tempfile
import time

import pytest

from tests.support.running import free_port


class RedisServer:
    def __init__(self, password=None, options=(), tls=False):
        """`options` are redis-server's own. With `tls`, they have to name its certificate."""
        self._options, self._password, self._tls = options, password, tls
        self._process = None

    def __enter__(self):
        if not shutil.which("redis-server"):
            pytest.skip("needs redis-server on PATH (apt-get install redis-server)")
        self._folder = tempfile.TemporaryDirectory()
        self.port = free_port()
        login = f":{self._password}@" if self._password else ""
        self.url = f"{'rediss' if self._tls else 'redis'}://{login}127.0.0.1:{self.port}/0"
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()
        self._folder.cleanup()

    def start(self):
        """After `kill`, it comes back on the same port: empty, unless it was told to persist."""
        command = ["redis-server", "--bind", "127.0.0.1", "--save", "", *map(str, self._options)]
        command += [*(["--port", "0", "--tls-port"] if self._tls else ["--port"]), str(self.port)]
        if self._password:
            command += ["--requirepass", self._password]
        self._process = subprocess.Popen(command, cwd=self._folder.name, stdout=subprocess.DEVNULL)
        deadline = time.monotonic() + 20
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                socket.create_connection(("127.0.0.1", self.port), timeout=1).close()
                return
            except OSError:
                time.sleep(0.01)
        self.kill()
        raise RuntimeError("redis-server did not start")

    def kill(self):
        self._process.kill()
        self._process.wait()

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)
