"""The authority that signs the gateway's stand-ins for upstream hosts, and the roots it trusts."""

import hashlib
import os
import re
import ssl
from pathlib import Path

import certifi
from mitmproxy import certs, options

from gateway.runtime.settings import StartError

BUNDLE = "bundle.pem"

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", re.DOTALL)


def prepare(folder: Path, upstream_ca: Path | None = None) -> tuple[Path, Path]:
    """Create the CA if there is none. Returns the roots for clients, and those for upstreams.

    SSL_CERT_FILE replaces a client's roots, so the CA alone would break every tunnelled host.
    """
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    certs.CertStore.from_store(folder, options.CONF_BASENAME, key_size=2048)
    for key_file in ("ca.pem", "ca.p12"):
        path = folder / f"{options.CONF_BASENAME}-{key_file}"
        if path.exists() and path.stat().st_mode & 0o077:
            path.chmod(0o600)
    own = _certificates(folder / f"{options.CONF_BASENAME}-ca-cert.pem")
    found = _certificates(system_roots()) + (_private_roots(upstream_ca) if upstream_ca else [])
    # SSL_CERT_FILE may be the bundle of an earlier start.
    roots = b"".join(root for root in dict.fromkeys(found) if root not in own)
    # Named by content, since gateways that share a folder may trust different roots.
    upstream_roots = folder / f"roots-{hashlib.sha256(roots).hexdigest()[:12]}.pem"
    return _write(folder / BUNDLE, roots + b"".join(own)), _write(upstream_roots, roots)


def system_roots() -> Path:
    """The file that SSL_CERT_FILE names, or else the system's, or else certifi's."""
    return Path(ssl.get_default_verify_paths().cafile or certifi.where())


def _private_roots(path: Path) -> list[bytes]:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
    except OSError:
        raise StartError(f"--upstream-ca: cannot read PEM certificates from {path}.") from None
    return _certificates(path)


def _certificates(path: Path) -> list[bytes]:
    return [found + b"\n" for found in _CERTIFICATE.findall(path.read_bytes())]


def _write(path: Path, data: bytes) -> Path:
    draft = path.with_suffix(f".{os.getpid()}")
    draft.write_bytes(data)
    return draft.replace(path).resolve()
