"""A real PostgreSQL server of the test's own, on loopback."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from tests.support.running import free_port

PASSWORD = "pg-password-for-tests"
_FAST = ("fsync=off", "shared_buffers=16MB")


def _programs():
    if initdb := shutil.which("initdb"):
        return Path(initdb).parent
    found = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max((path.parent for path in found), key=lambda p: float(p.parts[-2]), default=None)


class PostgresServer:
    """`url` names its first database, and `new_database` makes more."""

    def __init__(self, settings=_FAST):
        self._settings, self._numbers = settings, itertools.count()
        # PostgreSQL refuses to run as root.
        self._user = {"user": "nobody"} if os.geteuid() == 0 else {}

    def __enter__(self):
        self._psycopg = pytest.importorskip("psycopg", reason="needs the postgres extra")
        if not (programs := _programs()):
            pytest.skip("needs a PostgreSQL server (apt-get install postgresql)")
        self._programs, self._folder = programs, tempfile.TemporaryDirectory()
        folder = Path(self._folder.name)
        (folder / "password").write_text(PASSWORD)
        if self._user:
            for path in (folder, folder / "password"):
                shutil.chown(path, "nobody")
        command = [programs / "initdb", "data", "--username=gate", "--pwfile=password"]
        command += ["--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync"]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL, **self._user)
        self.port = free_port()
        self.url = self._url("postgres")
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()
        self._folder.cleanup()

    def new_database(self):
        """The URL of an empty database."""
        name = f"test{next(self._numbers)}"
        with self._psycopg.connect(self.url, autocommit=True) as db:
            db.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def start(self):
        """After `stop` or `kill`, it comes back on the same port with all that was committed."""
        command = [self._programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-k", ""]
        command += [f"--{setting}" for setting in (f"port={self.port}", *self._settings)]
        self._process = subprocess.Popen(
            command, cwd=self._folder.name, stderr=subprocess.DEVNULL, **self._user
        )
        deadline = time.monotonic() + 60
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                self._psycopg.connect(self.url).close()
                return
            except self._psycopg.OperationalError:
                time.sleep(0.02)
        self.kill()
        raise RuntimeError("postgres did not start")

    def stop(self):
        """Shut down cleanly, as for a restart."""
        self._process.send_signal(signal.SIGINT)
        self._process.wait()

    def kill(self):
        """End every server process at once, as in a crash."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def _url(self, database):
        return f"postgresql://gate:{PASSWORD}@127.0.0.1:{self.port}/{database}"


@pytest.fixture(scope="session")
def postgres():
    """A server that tests share. A test that stops one starts its own."""
    with PostgresServer() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    return postgres.new_database()


@pytest.fixture(params=["sqlite", "postgres"])
def store_url(request):
    """Runs a test on each backend. It is None for SQLite."""
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else None
