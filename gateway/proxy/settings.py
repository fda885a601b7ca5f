"""The mitmproxy options that the promises depend on."""

from pathlib import Path
from typing import Any


def required_options(upstream_roots: Path) -> dict[str, Any]:
    return {
        # Bytes to an upstream's host that are not HTTP must not become an unread tunnel.
        "rawtcp": False,
        # A dead upstream then fails the request, which gets an event, and not the CONNECT.
        "connection_strategy": "lazy",
        "upstream_cert": False,
        "ssl_verify_upstream_trusted_ca": str(upstream_roots),
        # Reasoning models can be silent for far longer than the default ten minutes.
        "tcp_timeout": 4 * 60 * 60,
    }
