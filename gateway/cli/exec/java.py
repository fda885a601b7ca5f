"""Java ignores the proxy and CA variables, so it gets system properties and a trust store."""

import re
import warnings
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives.serialization import NoEncryption, pkcs12

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", re.DOTALL)


def write_trust_store(bundle: Path, store: Path) -> None:
    """Copy a PEM bundle's certificates into a PKCS #12 file that has no password."""
    trusted = []
    for number, pem in enumerate(_CERTIFICATE.findall(bundle.read_bytes())):
        # Some old roots break RFC 5280, and one of those must not cost the program the rest.
        with warnings.catch_warnings(action="ignore"), suppress(ValueError):
            certificate = x509.load_pem_x509_certificate(pem)
            trusted.append(pkcs12.PKCS12Certificate(certificate, b"root-%d" % number))
    store.write_bytes(pkcs12.serialize_java_truststore(trusted, NoEncryption()))


def options(proxy: str, store: Path) -> str:
    """The flags for JAVA_TOOL_OPTIONS. Java prints them, so they hold no credentials."""
    address = urlsplit(proxy)
    properties = {
        "http.proxyHost": address.hostname,
        "http.proxyPort": address.port,
        "https.proxyHost": address.hostname,
        "https.proxyPort": address.port,
        "http.nonProxyHosts": "",  # With any other value, Java goes straight to localhost.
        "javax.net.ssl.trustStore": f'"{store}"',
        "javax.net.ssl.trustStoreType": "PKCS12",
    }
    return " ".join(f"-D{name}={value}" for name, value in properties.items())
