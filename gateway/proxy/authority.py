"""The authority that signs the gateway's stand-ins for upstream hosts, and the roots it trusts."""

import fcntl
import hashlib
import os
import re
import secrets
import ssl
from contextlib import suppress
from pathlib import Path

import certifi
import structlog
from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from mitmproxy import certs, options

from gateway.runtime.settings import StartError

BUNDLE = "bundle.pem"

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", re.DOTALL)

log = structlog.get_logger()


def prepare(folder: Path, upstream_ca: Path | None = None) -> tuple[Path, Path]:
    """Create the CA if there is none. Returns the roots for clients, and those for upstreams.

    SSL_CERT_FILE replaces a client's roots, so the CA alone would break every tunnelled host.
    """
    if folder.is_dir() and not any(folder.iterdir()):
        log.warning(
            "the CA's folder is empty, so a new CA is made",
            folder=str(folder),
            fix="restore the folder from a backup, or have forward-proxy clients trust the new CA",
        )
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        # A CA that another process is still writing would look damaged.
        with suppress(OSError):  # Some network file systems cannot lock a folder.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        own = _load(folder)
    except OSError as error:
        raise StartError(f"cannot use the CA in {folder}: {error}") from None
    finally:
        os.close(descriptor)
    for key_file in ("ca.pem", "ca.p12"):
        path = folder / f"{options.CONF_BASENAME}-{key_file}"
        if path.exists() and path.stat().st_mode & 0o077:
            path.chmod(0o600)
    found = _certificates(system_roots()) + (_private_roots(upstream_ca) if upstream_ca else [])
    # SSL_CERT_FILE may be the bundle of an earlier start.
    roots = b"".join(root for root in dict.fromkeys(found) if root not in own)
    # Named by content, since gateways that share a folder may trust different roots.
    upstream_roots = folder / f"roots-{hashlib.sha256(roots).hexdigest()[:12]}.pem"
    return _write(folder / BUNDLE, roots + b"".join(own)), _write(upstream_roots, roots)


def system_roots() -> Path:
    """The file that SSL_CERT_FILE names, or else the system's, or else certifi's."""
    return Path(ssl.get_default_verify_paths().cafile or certifi.where())


def _load(folder: Path) -> list[bytes]:
    """Create or check the CA. Returns the certificates by which clients trust it."""
    private, public, parameters = (
        folder / f"{options.CONF_BASENAME}-{name}.pem" for name in ("ca", "ca-cert", "dhparam")
    )

    def damaged(problem: str) -> StartError:
        return StartError(
            f"the CA is damaged: {problem}. Restore {folder} from a backup. Or move that folder "
            "away, and a new CA is made, which every forward-proxy client then has to trust."
        )

    if public.exists() and not private.exists():
        raise damaged(f"{private.name} is missing")
    try:
        store = certs.CertStore.from_store(folder, options.CONF_BASENAME, key_size=2048)
        chain = x509.load_pem_x509_certificates(private.read_bytes())
        matching = chain[0].public_key() == store.default_privatekey.public_key()
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise damaged(f"{private.name} does not hold a readable key and certificate") from None
    if not matching:
        raise damaged(f"the key in {private.name} does not match its certificate")
    if not store.dhparams:
        raise StartError(f"{parameters} is damaged: delete it, and it is made again.")
    if not public.exists():
        _write(public, _certificates(private)[-1])
    with suppress(ValueError):
        for root in x509.load_pem_x509_certificates(public.read_bytes()):
            with suppress(ValueError, TypeError, InvalidSignature):
                if root not in chain:
                    chain[-1].verify_directly_issued_by(root)
                return _certificates(public)
    raise StartError(
        f"{public} is damaged, or is not the certificate of {private.name}: "
        "delete it, and it is made again from that file."
    )


def _private_roots(path: Path) -> list[bytes]:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
    except OSError:
        raise StartError(f"--upstream-ca: cannot read PEM certificates from {path}.") from None
    return _certificates(path)


def _certificates(path: Path) -> list[bytes]:
    return [found + b"\n" for found in _CERTIFICATE.findall(path.read_bytes())]


def _write(path: Path, data: bytes) -> Path:
    # Not the process id, which containers that share a folder can have in common.
    draft = path.with_suffix(f".{secrets.token_hex(4)}")
    draft.write_bytes(data)
    return draft.replace(path).resolve()
