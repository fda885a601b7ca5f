"""A span's digest: a keyed hash by which a value is counted or allowed without being kept."""

import hmac
from dataclasses import dataclass, field

from gateway.core.text import normalise

DIGEST_CHARS = 16


def digest_of(hash_key: bytes, value: str) -> str:
    """The digest of a value. Case, spaces and punctuation make no difference to it."""
    plain = (normalise(value) or value).encode()
    return hmac.digest(hash_key, plain, "sha256").hex()[:DIGEST_CHARS]


@dataclass(slots=True)
class HashKey:
    """The key with which one policy's scorers match digests. While it is empty, none matches.

    A policy is loaded before the data folder is opened, so the key is filled in afterwards.
    """

    value: bytes = field(default=b"", repr=False)
