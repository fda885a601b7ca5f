"""Which connections go through the upstream proxy."""

import base64
import ipaddress
from collections.abc import Mapping
from typing import Literal
from urllib.parse import unquote, urlsplit

from gateway.runtime.settings import is_loopback

type Via = tuple[Literal["http", "https"], tuple[str, int]]


class Egress:
    """The upstream proxy's address and credentials, and the hosts that bypass it."""

    def __init__(self, proxy_url: str | None, variables: Mapping[str, str]) -> None:
        self._direct = no_proxy_entries(variables)
        self._via: Via | None = None
        self.authorization: str | None = None
        if proxy_url is None:
            return
        parts = urlsplit(proxy_url)
        secure = parts.scheme == "https"
        address = (parts.hostname or "", parts.port or (443 if secure else 80))
        self._via = ("https" if secure else "http", address)
        if parts.username is not None:
            pair = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            self.authorization = f"Basic {base64.b64encode(pair.encode()).decode()}"

    def via(self, host: str, port: int) -> Via | None:
        if self._via is None or is_loopback(host):
            return None
        return None if any(covers(entry, host, port) for entry in self._direct) else self._via


def no_proxy_entries(variables: Mapping[str, str]) -> list[str]:
    text = f"{variables.get('no_proxy', '')},{variables.get('NO_PROXY', '')}"
    return list(dict.fromkeys(text.lower().replace(",", " ").split()))


def covers(entry: str, host: str, port: int | None = None) -> bool:
    """An entry is `*`, a network, or a domain with its subdomains and perhaps a port."""
    name, _, only_port = entry.rpartition(":")
    if only_port.isdecimal() and name and (":" not in name or name.endswith("]")):
        return port in (None, int(only_port)) and covers(name, host)
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        return entry == "*" or f".{host.lower().rstrip('.')}".endswith(f".{entry.lstrip('*.')}")
