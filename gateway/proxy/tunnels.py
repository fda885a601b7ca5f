"""What to do with the bytes of a tunnel whose target is not an upstream.

They are not read, unless they name an upstream themselves: a client can connect to a provider's
IP address, or to another name on its network, and ask for the provider by SNI or Host header.
"""

import re

from mitmproxy.proxy import layer, layers
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers.http import HTTPMode

_TLS_HANDSHAKE = b"\x16"
# A request line, or as much of one as has arrived.
_REQUEST_LINE = re.compile(rb"[A-Z]{1,16}(?: [^\r\n]*(?: HTTP/[12]\.\d\r?\n|\Z)|\Z)")


def foreign_layer(context: Context, opening: bytes) -> layer.Layer:
    if opening.startswith(_TLS_HANDSHAKE):  # The addon decides once it has the SNI.
        server = layers.ServerTLSLayer(context)
        server.child_layer = layers.ClientTLSLayer(context)
        return server
    if _REQUEST_LINE.match(opening):
        return layers.HttpLayer(context, HTTPMode.transparent)
    return layers.TCPLayer(context, ignore=True)
