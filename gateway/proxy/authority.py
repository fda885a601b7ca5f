"""The certificate authority that signs the gateway's stand-ins for upstream hosts."""

import os
import ssl
from pathlib import Path

import certifi
from mitmproxy import certs, options

BUNDLE = "bundle.pem"


def prepare(folder: Path) -> Path:
    """Create the CA if there is none. Returns a bundle of the usual roots and its certificate.

    SSL_CERT_FILE replaces a client's roots, so the CA alone would break every tunnelled host.
    """
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    certs.CertStore.from_store(folder, options.CONF_BASENAME, key_size=2048)
    for key_file in ("ca.pem", "ca.p12"):
        path = folder / f"{options.CONF_BASENAME}-{key_file}"
        if path.exists() and path.stat().st_mode & 0o077:
            path.chmod(0o600)
    own = (folder / f"{options.CONF_BASENAME}-ca-cert.pem").read_bytes()
    bundle, draft = folder / BUNDLE, folder / f"{BUNDLE}.{os.getpid()}"
    draft.write_bytes(system_roots().read_bytes() + b"\n" + own)
    draft.replace(bundle)
    return bundle.resolve()


def system_roots() -> Path:
    return Path(ssl.get_default_verify_paths().cafile or certifi.where())
