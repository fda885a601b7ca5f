"""Responses over WebSocket: frames (`peer`), exchanges (`session`) and mitmproxy (`layer`)."""
