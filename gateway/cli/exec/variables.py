"""The environment that sends a program's traffic through the gateway."""

import json
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from gateway.policy.upstreams import Address, canonical_host
from gateway.proxy.egress import covers, no_proxy_entries
from gateway.runtime.settings import is_loopback, proxy_url

_PROXY = ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy")
_ROOTS = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "AWS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
)
_DROPPED = ("ALL_PROXY", "all_proxy", "NO_PROXY", "no_proxy")
_NODE_PRELOAD = Path(__file__).with_name("node_preload.cjs")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def for_child(inherited: Mapping[str, str], proxy: str, facts: Mapping[str, Any]) -> dict[str, str]:
    variables = {name: value for name, value in inherited.items() if name not in _DROPPED}
    variables |= dict.fromkeys(_PROXY, proxy) | dict.fromkeys(_ROOTS, facts["bundle"])
    variables["NODE_USE_ENV_PROXY"] = "1"
    preload = f"--require {json.dumps(str(_NODE_PRELOAD), ensure_ascii=False)}"
    variables["NODE_OPTIONS"] = f"{inherited.get('NODE_OPTIONS', '')} {preload}".strip()
    variables["SCOREGATE_EXEC_HOSTS"] = json.dumps(_upstream_hosts(facts))
    hosts = [re.sub(r"^([^:]+):\d+$", r"\1", host) for host in facts["hosts"]]
    if any(map(is_loopback, hosts)):
        hosts += _LOOPBACK
    kept = [
        entry
        for entry in no_proxy_entries(inherited)
        if not any(covers(entry, host) or fnmatchcase(entry, host) for host in hosts)
    ]
    if kept:
        variables["NO_PROXY"] = variables["no_proxy"] = ",".join(kept)
    return variables


def _upstream_hosts(facts: Mapping[str, Any]) -> list[str]:
    """Patterns of `host:port` for the Node preload. A local upstream claims only its own port."""
    addresses = [Address.parse(url) for url in facts.get("urls", {}).values()]
    named = {address.host for address in addresses}
    patterns = [host for host in facts["hosts"] if host not in named]
    return [
        *(f"{canonical_host(address.host)}:{address.port}" for address in addresses),
        *(host if re.search(r":\d+$", host) else f"{host}:*" for host in patterns),
    ]


def proxy_address(url: str, user: str, password: str | None) -> str:
    return url.replace("://", f"://{user}:{quote(password, safe='')}@", 1) if password else url


def inherited_proxy(inherited: Mapping[str, str]) -> str | None:
    """The proxy that the program would have used. One on loopback is likely an earlier gateway."""
    try:
        url = proxy_url(inherited.get("https_proxy") or inherited.get("HTTPS_PROXY", ""))
    except ValueError:
        return None
    return None if is_loopback(urlsplit(url).hostname or "") else url
