"""Reaching Redis, and saying why it cannot be reached without quoting the URL."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from typing import Any

from redis import exceptions
from redis.asyncio import ConnectionPool, Redis
from redis.asyncio.connection import parse_url

from gateway.bus.transport import BusError

TIMEOUT = 2.0
"""Seconds after which a silent Redis counts as away."""

_FORBIDDEN = "its ACL does not allow this user a command or a key"
_CAUSES: dict[type[Exception], str] = {
    exceptions.AuthenticationError: "the user name or password is wrong or missing",
    exceptions.NoPermissionError: _FORBIDDEN,
    exceptions.OutOfMemoryError: "it is at its maxmemory",
    exceptions.ReadOnlyError: "it is a read-only replica",
    TimeoutError: f"no answer in {TIMEOUT:g} s",
}
# Errors that the library has no type for, or that come from inside a script.
_PHRASES = {
    "user executing the script": _FORBIDDEN,
    "ACL failure": _FORBIDDEN,
    "MISCONF": "it cannot write to its disk",
}


class RedisConnection:
    """A Redis client, with a `guard` that turns its errors and silences into `BusError`."""

    def __init__(self, url: str) -> None:
        """Connects on first use. Raises `ValueError` for a URL that can never work."""
        self._tls = url.startswith("rediss:")
        try:
            # Replies are read in their RESP2 shapes, whatever the URL asks for.
            options: dict[str, Any] = {**parse_url(url), "protocol": 2, "decode_responses": False}
            checks = {"ssl_cert_reqs": "required", "ssl_check_hostname": True} if self._tls else {}
            pool = ConnectionPool(**{"max_connections": 1024, **checks, **options})
            pool.make_connection()  # type: ignore[no-untyped-call]
        except (ValueError, TypeError, exceptions.RedisError):
            # The library's message can quote a part of the password.
            raise ValueError(
                "redis_url is not valid: write it as redis://[[user]:password@]host[:port][/db], "
                "with special characters in the password percent-encoded, and rediss:// for TLS"
            ) from None
        if self._tls:
            _check_files(options)
        self.redis: Any = Redis.from_pool(pool)

    @asynccontextmanager
    async def guard(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(TIMEOUT):
                yield
        except (exceptions.RedisError, OSError) as error:
            raise BusError(f"Redis: {self._cause(error)}") from None

    def _cause(self, error: Exception) -> str:
        """Never Redis's own message, which can quote the arguments of a command."""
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
        hint = "; if this lasts, check its TLS port and the client certificate" if self._tls else ""
        return f"the connection failed{hint}"


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _check_files(options: dict[str, Any]) -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    names = "ssl_ca_certs"
    try:
        if roots := options.get("ssl_ca_certs"):
            context.load_verify_locations(roots)
        names = "ssl_certfile and ssl_keyfile"
        certificate, key = options.get("ssl_certfile", ""), options.get("ssl_keyfile")
        if certificate or key:
            # With no password at all, OpenSSL would prompt for one.
            context.load_cert_chain(certificate, key, options.get("ssl_password", ""))
    except OSError as error:
        unusable = "not PEM, or a key that is locked or does not match"
        cause = unusable if isinstance(error, ssl.SSLError) else error.strerror
        raise ValueError(f"redis_url's {names} cannot be used: {cause}") from None
