"""One module or package per API. Each `Format` that one defines is found, with its `routes`."""

from gateway.wire.formats.routes import format_for, websocket_format_for

__all__ = ["format_for", "websocket_format_for"]
