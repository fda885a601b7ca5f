"""A span's digest: a keyed hash by which a value is counted or allowed without being kept."""

import hmac
from dataclasses import dataclass, field
from functools import lru_cache

from gateway.core.text import normalise

DIGEST_CHARS = 16


def digest_of(hash_key: bytes, value: str) -> str:
    """The digest of a value. Case, spaces and punctuation make no difference to it."""
    plain = (normalise(value) or value).encode()
    return sign(hash_key, plain).hex()[:DIGEST_CHARS]


def sign(hash_key: bytes, data: bytes) -> bytes:
    """HMAC-SHA256. `hmac.digest` would set the key up again, and give up Python's global lock."""
    state = _keyed_state(hash_key).copy()
    state.update(data)
    return state.digest()


@lru_cache(maxsize=4)
def _keyed_state(hash_key: bytes) -> hmac.HMAC:
    return hmac.new(hash_key, digestmod="sha256")


@dataclass(slots=True)
class HashKey:
    """The key with which one policy's scorers match digests. While it is empty, none matches.

    A policy is loaded before the data folder is opened, so the key is filled in afterwards.
    """

    value: bytes = field(default=b"", repr=False)
