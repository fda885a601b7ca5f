"""Real Redis servers of the test's own, on loopback: alone, behind Sentinel, or as a cluster."""

import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from itertools import product
from pathlib import Path

import pytest
from redis import Redis, ResponseError
from redis.crc import key_slot

from gateway.bus.redis_scripts import CLUSTER_PREFIX
from tests.support.running import free_port, until


class RedisServer:
    """One redis-server process."""

    def __init__(self, password=None, options=(), tls=False, sentinel=None):
        """`options` are redis-server's own. With `tls`, they have to name its certificate.

        `sentinel` is the text of a configuration file, and makes the server a sentinel.
        """
        self._sentinel = sentinel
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
        mode = ["--save", ""]
        if self._sentinel:
            Path(self._folder.name, "sentinel.conf").write_text(self._sentinel + "\n")
            mode = ["sentinel.conf", "--sentinel"]
        command = ["redis-server", *mode, "--bind", "127.0.0.1", *map(str, self._options)]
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

    def client(self):
        """A client of this one server, to set it up and to look inside it."""
        tls = {}
        if self._tls:
            certificate = self._options[self._options.index("--tls-cert-file") + 1]
            tls = {"ssl_cert_reqs": "none", "ssl_check_hostname": False}
            tls |= {"ssl": True, "ssl_certfile": str(certificate)}
        return Redis("127.0.0.1", self.port, password=self._password, protocol=2, **tls)

    def call(self, *command):
        with self.client() as client:
            return client.execute_command(*command)

    def info(self, section):
        with self.client() as client:
            return client.info(section)

    def flush(self):
        self.call("FLUSHALL")


class _Servers(ExitStack):
    """Several servers with one password and one set of options, some of them replicas."""

    def __init__(self, password=None, options=(), tls=False):
        super().__init__()
        self._password, self._tls = password, tls
        self._options = [*options, *(["--tls-replication", "yes"] if tls else [])]
        self._login = f":{password}@" if password else ""
        self._scheme = "rediss" if tls else "redis"

    def __enter__(self):
        try:
            self._start()
        except BaseException:
            self.close()
            raise
        return self

    def _server(self, *options):
        options = [*self._options, "--repl-diskless-sync-delay", 0, *options]
        options += ["--masterauth", self._password] if self._password else []
        return self.enter_context(RedisServer(self._password, options, self._tls))

    def await_replica(self):
        """Returns once the replica has all that the primary has now."""
        with self.primary.client() as client:
            client.publish("replicated", "")
            until(lambda: client.wait(1, 100), "the replica to catch up")

    def stop_replication(self):
        """From now on, the primary acknowledges writes that its replica never gets."""
        self.await_replica()
        self.replica.call("CONFIG", "SET", "masterauth", "wrong", "masteruser", "nobody")
        self.primary.call("CLIENT", "KILL", "TYPE", "replica")


class RedisSentinels(_Servers):
    """A primary, its replica, and sentinels that fail over a second after the primary dies."""

    def __init__(self, password=None, options=(), tls=False, sentinel_password=None, count=3):
        super().__init__(password, options, tls)
        self._sentinel_password, self._count = sentinel_password, count

    def _start(self):
        self.primary = self._server()
        self.replica = self._server("--replicaof", "127.0.0.1", self.primary.port)
        self.await_replica()
        lines = [
            f"sentinel monitor main 127.0.0.1 {self.primary.port} {self._count // 2 + 1}",
            "sentinel down-after-milliseconds main 1000",
            "sentinel failover-timeout main 2000",
            f"sentinel auth-pass main {self._password}" if self._password else "",
        ]
        login = (self._sentinel_password, self._options, self._tls)
        self.sentinels = [
            self.enter_context(RedisServer(*login, sentinel="\n".join(lines)))
            for _ in range(self._count)
        ]
        until(lambda: all(map(self._ready, self.sentinels)), "the sentinels to meet")
        hosts = ",".join(f"127.0.0.1:{sentinel.port}" for sentinel in self.sentinels)
        self.url = f"{self._scheme}+sentinel://{self._login}{hosts}/main"

    def flush(self):
        self.primary.flush()

    def promote_replica(self):
        """Start a failover while the primary still answers."""

        def started():
            with suppress(ResponseError):  # The sentinel has yet to hear from the replica.
                return self.sentinels[0].call("SENTINEL", "FAILOVER", "main")

        until(started, "the failover to start")

    def await_failover(self):
        def agrees(sentinel):
            seen = sentinel.info("sentinel")["master0"]
            return (seen["status"], seen["address"]) == ("ok", f"127.0.0.1:{self.replica.port}")

        until(lambda: all(map(agrees, self.sentinels)), "the sentinels to name the replica")

    def _ready(self, sentinel):
        seen = sentinel.info("sentinel")["master0"]
        return (seen["slaves"], seen["sentinels"]) == (1, self._count)


class RedisCluster(_Servers):
    """Three primaries. `primary` holds the bus, and is the one that has a `replica`."""

    def _start(self):
        options = ["--cluster-enabled", "yes", "--cluster-node-timeout", 1000]
        options += ["--cluster-replica-validity-factor", 0]
        options += ["--tls-cluster", "yes"] if self._tls else []
        ports = [free_port() for _ in range(4)]
        self.nodes = [self._server(*options, "--cluster-port", port) for port in ports]
        *primaries, self.replica = self.nodes
        for number, node in enumerate(primaries):
            slots = range(16384 * number // 3, 16384 * (number + 1) // 3)
            node.call("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
            node.call("CLUSTER", "ADDSLOTSRANGE", slots[0], slots[-1])
            if key_slot(CLUSTER_PREFIX.encode()) in slots:
                self.primary = node
        for node, (other, port) in product(self.nodes, zip(self.nodes, ports, strict=True)):
            if node.port < other.port:
                node.call("CLUSTER", "MEET", "127.0.0.1", other.port, port)
        primary = self.primary.call("CLUSTER", "MYID")
        until(lambda: primary in self.replica.call("CLUSTER", "NODES"), "the nodes to meet")
        self.replica.call("CLUSTER", "REPLICATE", primary)
        self.await_replica()
        until(lambda: all(map(self._ready, self.nodes)), "the cluster to form")
        self.url = f"{self._scheme}://{self._login}127.0.0.1:{self.primary.port}"

    def flush(self):
        for node in self.nodes[:3]:
            node.flush()

    def promote_replica(self):
        """Start a failover while the primary still answers."""
        self.replica.call("CLUSTER", "FAILOVER", "TAKEOVER")

    def await_failover(self):
        """Afterwards, `url` names a node that is alive."""

        def agrees(node):
            primaries = {slots[2][1] for slots in node.call("CLUSTER", "SLOTS")}
            formed = b"cluster_state:ok" in node.call("CLUSTER", "INFO")
            return formed and self.replica.port in primaries

        others = [node for node in self.nodes if node is not self.primary]
        until(lambda: all(map(agrees, others)), "the cluster to name the replica")
        self.url = self.url.replace(f":{self.primary.port}", f":{self.replica.port}")

    def _ready(self, node):
        formed = b"cluster_state:ok" in node.call("CLUSTER", "INFO")
        return formed and b"slave" in node.call("CLUSTER", "NODES")
