"""TLS on the gateway's own port, from the operator's certificate."""

from pathlib import Path
from typing import Any

from OpenSSL import SSL

from gateway.runtime.settings import StartError

PROTOCOLS = (b"h2", b"http/1.1")


def tls_context(cert: Path, key: Path | None) -> SSL.Context:
    context = SSL.Context(SSL.TLS_SERVER_METHOD)
    context.set_min_proto_version(SSL.TLS1_2_VERSION)
    context.set_alpn_select_callback(_choose_protocol)
    try:
        context.use_certificate_chain_file(str(cert))
        context.use_privatekey_file(str(key or cert))
        context.check_privatekey()
    except SSL.Error:
        raise StartError(
            f"--tls-cert and --tls-key should be a PEM certificate and its key: "
            f"cannot use {cert} with {key or cert}."
        ) from None
    return context


def _choose_protocol(connection: SSL.Connection, offers: list[bytes]) -> Any:
    return next((offer for offer in offers if offer in PROTOCOLS), SSL.NO_OVERLAPPING_PROTOCOLS)
