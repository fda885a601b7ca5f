"""Links to the upstream that SDKs follow by themselves, and that would lead around the gateway.

They are rewritten for a client that came by base URL, in every mode, before any rule reads them.
"""

import json
import re

from gateway.http.redirects import gateway_path
from gateway.policy.upstreams import Upstreams

LINK_HEADERS = ("x-goog-upload-url",)
"""Where a resumable upload to Gemini sends its bytes."""

_BATCHES = re.compile(r"/messages/batches(?:/[^/]+(?:/cancel)?)?$")
_RESULTS_URL = re.compile(rb'("results_url"\s*:\s*)("(?:[^"\\\x00-\x1f\x7f-\xff]|\\/)*")')
_HELD_BYTES = 64 * 1024


def has_links_in_body(path: str) -> bool:
    """Whether the route answers with Anthropic's batches, which have a `results_url`."""
    return _BATCHES.search(path) is not None


class LinkRewriter:
    """Points the links of one response at the gateway, which the client reaches at `origin`."""

    def __init__(self, origin: str, upstreams: Upstreams) -> None:
        self._origin, self._upstreams = origin, upstreams
        self._held = b""

    def url(self, link: str) -> str:
        path = gateway_path(link, self._upstreams)
        return link if path is None else self._origin + path

    def feed(self, data: bytes) -> bytes:
        """Take the next bytes of a JSON object, and return those that can leave.

        What follows the last closing brace waits, since it may be half a link. An object ends with
        a brace, so nothing waits at its end.
        """
        data = self._held + data
        end = data.rfind(b"}") + 1
        if not data[end:].strip() or len(data) - end > _HELD_BYTES:
            end = len(data)
        self._held = data[end:]
        return _RESULTS_URL.sub(self._field, data[:end])

    def _field(self, found: re.Match[bytes]) -> bytes:
        return found[1] + json.dumps(self.url(json.loads(found[2]))).encode()
