"""Reading `redis_url`. No error here quotes the URL, since it can hold passwords."""

import re
import ssl
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode

from redis.asyncio import ConnectionPool
from redis.asyncio.connection import parse_url
from redis.exceptions import RedisError

MAX_CONNECTIONS = 1024
"""The connections that one client may open to one server."""
SENTINEL_PORT = 26379

_FORM = (
    "redis://[[user]:password@]host[:port][/db], "
    "with special characters in the password percent-encoded, and rediss:// for TLS. "
    "For a cluster, give one node"
)
_SENTINEL_FORM = (
    "redis+sentinel://[[user]:password@]host[:port],host[:port]/service[/db], "
    "with special characters in passwords percent-encoded, and rediss+sentinel:// for TLS"
)
_SENTINEL_URL = re.compile(
    r"(?P<scheme>rediss?)\+sentinel://(?P<login>[^/?#]*@)?(?P<hosts>[^/?#@]+)"
    r"/(?P<service>[^/?#@]+)(?P<db>/\d*)?(?:\?(?P<query>[^#]*))?"
)
_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[\da-fA-F:.]+)\]|(?P<host>[\w.-]+))(?::(?P<port>\d+))?")


@dataclass(frozen=True, slots=True, repr=False)
class RedisUrl:
    """A `redis_url`, as the arguments that redis-py takes."""

    options: dict[str, Any]
    """The arguments of a connection pool for the server that holds the data."""
    tls: bool
    service: str = ""
    """The name by which the sentinels know the primary. It is empty without Sentinel."""
    sentinels: list[tuple[str, int]] = field(default_factory=list)
    sentinel_options: dict[str, Any] = field(default_factory=dict)


def parse(url: str, check_files: bool = True) -> RedisUrl:
    """Raises `ValueError` for a URL that can never work."""
    sentinel = url.partition(":")[0].endswith("+sentinel")
    try:
        parsed = _parse_sentinel(url) if sentinel else _parse_server(url)
    except (ValueError, TypeError, RedisError):
        # The library's message can quote a part of the password.
        form = _SENTINEL_FORM if sentinel else _FORM
        raise ValueError(f"redis_url is not valid: write it as {form}") from None
    if parsed.tls and check_files:
        _check_files(parsed.options)
    return parsed


def _parse_server(url: str) -> RedisUrl:
    tls = url.startswith("rediss:")
    options: dict[str, Any] = {
        "max_connections": MAX_CONNECTIONS,
        **({"ssl_cert_reqs": "required", "ssl_check_hostname": True} if tls else {}),
        **parse_url(url),
        # Replies are read in their RESP2 shapes, whatever the URL asks for.
        "protocol": 2,
        "decode_responses": False,
    }
    if certificate := options.get("ssl_certfile"):
        # redis-py 6 ignores a certificate that comes without a key file.
        options.setdefault("ssl_keyfile", certificate)
    # Making a connection checks the options, and does no I/O.
    ConnectionPool(**options).make_connection()  # type: ignore[no-untyped-call]
    return RedisUrl(options, tls)


def _parse_sentinel(url: str) -> RedisUrl:
    if not (match := _SENTINEL_URL.fullmatch(url)):
        raise ValueError
    parts = match.groupdict("")
    query = dict(parse_qsl(parts["query"]))
    login = {name: query.pop(f"sentinel_{name}", None) for name in ("username", "password")}
    # The sentinels give the primary's address, and the rest is read as in a plain URL.
    server = _parse_server("{scheme}://{login}primary{db}?".format(**parts) + urlencode(query))
    options = {k: v for k, v in server.options.items() if k not in ("host", "connection_class")}
    tls = {"ssl": server.tls, **{k: v for k, v in options.items() if k.startswith("ssl_")}}
    sentinels = [_address(text) for text in parts["hosts"].split(",")]
    return RedisUrl(options | tls, server.tls, unquote(parts["service"]), sentinels, login | tls)


def _address(text: str) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(text)
    if not match or not 0 < (port := int(match["port"] or SENTINEL_PORT)) < 65536:
        raise ValueError
    return match["ipv6"] or match["host"], port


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
