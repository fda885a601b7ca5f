"""How the ids of users and conversations are stored, and so how they are looked up."""

import re
from typing import Literal, NamedTuple

from gateway.core.digests import sign
from gateway.core.text import well_formed

ID_CHARS = 128
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")

type Per = Literal["user", "conversation"]


class Subject(NamedTuple):
    """A user or a conversation that can be locked out."""

    per: Per
    app: str | None
    id: str
    """As events have it."""
    digest: str
    """A keyed digest of the three, by which shared state knows the subject."""


def keyed(hash_key: bytes, *parts: str | None) -> str:
    """A digest of these parts that only a holder of the hash key can make."""
    text = "".join(f"{len(part or '')}:{part or ''}" for part in parts)
    return sign(hash_key, text.encode("utf-8", "surrogatepass"))[:12].hex()


def hidden_id(hash_key: bytes, plain: str) -> str:
    """The stored form of an id that is itself personal data."""
    return f"id-{keyed(hash_key, 'id', plain)}"


def bounded_id(hash_key: bytes, plain: str) -> str:
    """The stored form of any other id: itself, unless it is long or holds control characters."""
    text = _CONTROL.sub("\ufffd", well_formed(plain[: ID_CHARS + 1]))
    if text == plain and len(text) <= ID_CHARS:
        return text
    digest = keyed(hash_key, "id", plain)
    return f"{text[: ID_CHARS - len(digest) - 1]}…{digest}"


def stored_forms(hash_key: bytes, given: str) -> set[str]:
    """What an event may hold for an id that was given to a filter, plain or as stored."""
    return {bounded_id(hash_key, given.strip()), hidden_id(hash_key, given.strip())}
