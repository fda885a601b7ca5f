"""Reaching one Redis, a primary behind Sentinel, or a cluster, and saying why that fails."""

import asyncio
import inspect
import re
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from redis import exceptions
from redis.asyncio import ConnectionPool, Redis, SSLConnection
from redis.asyncio.cluster import ClusterNode, RedisCluster
from redis.asyncio.retry import Retry
from redis.asyncio.sentinel import MasterNotFoundError, Sentinel
from redis.backoff import NoBackoff

from gateway.bus import redis_url
from gateway.bus.redis_scripts import CLUSTER_PREFIX, PREFIX, PROBE
from gateway.bus.transport import BusError, ScriptsDisabled

TIMEOUT = 2.0
"""Seconds after which a silent Redis counts as away."""
CHECK_INTERVAL = 5.0
"""Seconds between looks at which server is the primary, and at how it is set up."""

# The library turns to another sentinel or node only if its own timeout comes before `TIMEOUT`.
_SENTINEL_TIMEOUTS = {"socket_connect_timeout": 0.5, "socket_timeout": 0.5}
_NODE_TIMEOUTS = {"socket_connect_timeout": 1.0, "socket_timeout": 1.5}

_ERRORS = (exceptions.RedisError, exceptions.RedisClusterException, OSError)
_NO_EVAL = re.compile(r"(unknown command|permissions to run the) ['`]eval['`]", re.IGNORECASE)
_FORBIDDEN = "its ACL does not allow this user a command or a key"
_CLUSTER_DOWN = "the cluster is down, or has no primary for some keys"
_NOT_A_SENTINEL = "an address in redis_url is not that of a sentinel"
_CAUSES: dict[type[Exception], str] = {
    exceptions.AuthenticationError: "the user name or password is wrong or missing",
    exceptions.NoPermissionError: _FORBIDDEN,
    exceptions.OutOfMemoryError: "it is at its maxmemory",
    exceptions.ReadOnlyError: "it is a read-only replica",
    exceptions.BusyLoadingError: "it is loading its data",
    exceptions.ClusterDownError: _CLUSTER_DOWN,
    exceptions.SlotNotCoveredError: _CLUSTER_DOWN,
    exceptions.TryAgainError: "the cluster is moving its keys to another node",
    exceptions.TimeoutError: "no answer in time",
    TimeoutError: f"no answer in {TIMEOUT:g} s",
}
# Errors that the library has no type for, or that come from inside a script.
_PHRASES = {
    "user executing the script": _FORBIDDEN,
    "ACL failure": _FORBIDDEN,
    "MISCONF": "it cannot write to its disk",
    "NOREPLICAS": "it has fewer replicas than its min-replicas-to-write",
    "SELECT is not allowed": "a cluster has only database 0, so take the number out of redis_url",
    "unknown command 'SENTINEL'": _NOT_A_SENTINEL,
    "Cluster cannot be connected": "no node of the cluster can be reached",
}
# The library keeps each sentinel's error only as text.
_SENTINEL_PHRASES = {
    "AuthenticationError": "sentinel_username or sentinel_password is wrong or missing",
    "without any password configured": "sentinel_password is given, but the sentinels have none",
    "NoPermissionError": "the sentinels' ACL does not allow this user SENTINEL MASTERS",
    "CERTIFICATE_VERIFY_FAILED": "a sentinel's certificate is not trusted",
    "unknown command": _NOT_A_SENTINEL,
}


class RedisConnection:
    """The redis-py client that suits a URL, with a `guard` around each use of it."""

    def __init__(self, url: str) -> None:
        """Connects on first use. Raises `ValueError` for a URL that can never work."""
        self._url = parsed = redis_url.parse(url)
        self._sentinel: Any = None
        self._server: Any
        if parsed.service:
            options = {**parsed.sentinel_options, **_SENTINEL_TIMEOUTS, "protocol": 2}
            options["retry"] = Retry(NoBackoff(), 0)
            self._sentinel = Sentinel(parsed.sentinels, sentinel_kwargs=options)
            self._server = self._sentinel.master_for(parsed.service, **parsed.options)
        else:
            self._server = Redis.from_pool(ConnectionPool(**parsed.options))
        self._cluster: Any = None
        self._detected = False
        self._detecting = asyncio.Lock()
        self.prefix = PREFIX
        """The start of the bus's key names. Read it inside `guard`, which may change it."""

    @asynccontextmanager
    async def guard(self) -> AsyncIterator[Any]:
        """Yield the client, and turn its errors and silences into `BusError`."""
        try:
            async with asyncio.timeout(TIMEOUT):
                if not self._detected:
                    await self._detect()
                yield self._cluster or self._server
        except _ERRORS as error:
            if not self._cluster and (
                _crosses_slots(error) or type(error) is exceptions.MovedError
            ):
                self._detected = False  # The server has become a cluster.
            raise self._explain(error) from None

    async def eviction_policy(self) -> str | None:
        """The `maxmemory-policy` of the server that holds the bus, or None if it will not say."""
        async with self.guard() as client:
            node = {"target_nodes": client.get_node_from_key(self.prefix)} if self._cluster else {}
            # Managed services disable CONFIG, and leave INFO.
            with suppress(exceptions.ResponseError):
                policy: str | None = (await client.info("memory", **node)).get("maxmemory_policy")
                return policy
        return None

    def primary_of(self, key: str) -> str:
        """The last known address of a key's primary. Empty without Sentinel or a cluster."""
        if self._cluster:
            return str(self._cluster.get_node_from_key(key).name)
        return str(self._server.connection_pool.master_address) if self._sentinel else ""

    async def follow_primary(self) -> None:
        """Leave a primary that the sentinels have replaced, even though it still answers."""
        if self._sentinel:
            # A primary goes on serving while its sentinels are away.
            with suppress(BusError):
                async with self.guard() as client:
                    await client.connection_pool.get_master_address()

    async def close(self) -> None:
        sentinels = self._sentinel.sentinels if self._sentinel else ()
        for client in filter(None, (self._cluster, self._server, *sentinels)):
            with suppress(*_ERRORS):
                async with asyncio.timeout(TIMEOUT):
                    await client.aclose()

    async def _detect(self) -> None:
        """Find out whether the server is part of a cluster, by a script on keys in two slots."""
        async with self._detecting:
            if self._detected:
                return
            try:
                await self._server.eval(PROBE, 2, PREFIX + "a", PREFIX + "b")
            except exceptions.ResponseError as error:
                if not _crosses_slots(error):
                    await self._refuse_sentinel()
                    raise
                self._cluster = await self._open_cluster()
                self.prefix = CLUSTER_PREFIX
            self._detected = True

    async def _refuse_sentinel(self) -> None:
        with suppress(exceptions.ResponseError):
            if (await self._server.execute_command("ROLE"))[0] == b"sentinel":
                raise BusError("Redis: it is a sentinel, so redis_url needs redis+sentinel://")

    async def _open_cluster(self) -> Any:
        """Returns None for a cluster behind a proxy, which routes each command itself."""
        try:
            slots = await self._server.execute_command("CLUSTER", "SLOTS")
        except exceptions.NoPermissionError:
            raise BusError("Redis: its ACL does not allow this user CLUSTER SLOTS") from None
        except exceptions.ResponseError:
            return None
        options = {"host": "localhost", "port": 6379, **_NODE_TIMEOUTS, **self._url.options}
        host = options["host"]
        nodes = {(node[0].decode(), node[1]) for slot in slots for node in slot[2:] if node[0]}
        accepted = inspect.signature(RedisCluster).parameters
        cluster: Any = RedisCluster(
            # The URL's host stays among these nodes, in case all the others move.
            startup_nodes=[ClusterNode(*node) for node in nodes],
            dynamic_startup_nodes=False,
            require_full_coverage=False,
            # Callers try again themselves, and a script that ran twice would count twice.
            retry=Retry(NoBackoff(), 0),
            ssl=self._url.tls,
            **{name: value for name, value in options.items() if name in accepted},
        )
        if self._url.tls:
            # `RedisCluster` takes neither a connection class nor a key's password.
            locked = {name: options[name] for name in options.keys() & {"ssl_password"}}
            connection = partial(_NodeConnection, host, **locked)
            cluster.connection_kwargs["connection_class"] = connection
            for node in cluster.nodes_manager.startup_nodes.values():
                node.connection_class = connection
        return cluster

    def _explain(self, error: Exception) -> BusError:
        if _NO_EVAL.search(str(error)):
            denied = isinstance(error, exceptions.NoPermissionError)
            why = "its ACL does not allow this user EVAL" if denied else "it has no EVAL command"
            return ScriptsDisabled(
                f"Redis: Lua scripts are disabled ({why}), and the bus needs them"
            )
        return BusError(f"Redis: {self._cause(error)}")

    def _cause(self, error: Exception) -> str:
        """Never Redis's own message, which can quote the arguments of a command."""
        if isinstance(error, MasterNotFoundError):
            return self._sentinel_cause(str(error))
        for link in _chain(error):
            if isinstance(link, ssl.SSLCertVerificationError):
                return f"its certificate is not trusted: {link.verify_message}"
            if isinstance(link, ssl.SSLError) and "ALERT" in (reason := str(link.reason)):
                return f"it refused the TLS handshake or the client certificate ({reason})"
            if isinstance(link, ConnectionRefusedError):
                return "the connection failed"
        for kind, cause in _CAUSES.items():
            if isinstance(error, kind):
                return cause
        for phrase, cause in _PHRASES.items():
            if phrase in str(error):
                return cause
        if type(error) is not exceptions.ConnectionError:
            return type(error).__name__
        # Under TLS 1.3, a reset can overtake the alert that would have said why.
        hint = "; if this lasts, check its TLS port and the client certificate"
        return f"the connection failed{hint if self._url.tls else ''}"

    def _sentinel_cause(self, message: str) -> str:
        for phrase, cause in _SENTINEL_PHRASES.items():
            if phrase in message:
                return cause
        if len(re.findall(r" - \S*Error", message)) >= len(self._url.sentinels):
            return "no sentinel can be reached"
        return "the sentinels know no working primary by the service name in redis_url"


class _NodeConnection(SSLConnection):
    """A TLS connection to a cluster's node, whose certificate may name the node or the URL's host.

    Managed clusters announce their nodes by IP address, and certify only their host name.
    """

    def __init__(self, url_host: str, **options: Any) -> None:
        super().__init__(**options)
        self._names = [url_host, self.host]

    def _connection_arguments(self) -> dict[str, Any]:
        return {**super()._connection_arguments(), "server_hostname": self._names[0]}

    async def _connect(self) -> None:
        try:
            await super()._connect()  # type: ignore[no-untyped-call]
        except ssl.SSLCertVerificationError:
            self._names.reverse()
            await super()._connect()  # type: ignore[no-untyped-call]


def _crosses_slots(error: Exception) -> bool:
    # Some proxies put the code after "ERR", where the library does not look for it.
    return isinstance(error, exceptions.ClusterCrossSlotError) or str(error).startswith("CROSSSLOT")


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
