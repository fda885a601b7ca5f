"""Who may use the console."""

import hashlib
import hmac
import secrets
import time
from dataclasses import dataclass, field
from typing import Literal

type Role = Literal["admin", "read"]

SESSION_SECONDS = 12 * 3600
_MAX_ENDED = 10_000


@dataclass(frozen=True, slots=True)
class Access:
    token: str = field(repr=False)
    read_token: str | None = field(default=None, repr=False)
    hosts: tuple[str, ...] = ()
    """Names by which browsers reach it, besides localhost and IP addresses."""

    def role_of(self, token: str) -> Role | None:
        admin, read = _same(token, self.token), _same(token, self.read_token or "")
        if not token:
            return None
        return "admin" if admin else "read" if read else None


class Sessions:
    """Browsers send a cookie to every port of a host, so its key owes nothing to the token."""

    def __init__(self) -> None:
        self._key = secrets.token_bytes(32)
        self._ended: set[str] = set()

    def begin(self, role: Role) -> str:
        claim = f"{role}.{int(time.time()) + SESSION_SECONDS}.{secrets.token_hex(8)}"
        return f"{claim}.{self._signature(claim)}"

    def role_of(self, cookie: str) -> Role | None:
        claim, _, signature = cookie.rpartition(".")
        if not _same(signature, self._signature(claim)) or cookie in self._ended:
            return None
        role, expires, _ = claim.split(".")
        if int(expires) <= time.time():
            return None
        return "admin" if role == "admin" else "read"

    def end(self, cookie: str) -> None:
        if self.role_of(cookie):
            self._ended = {*filter(_unexpired, self._ended), cookie}
        if len(self._ended) > _MAX_ENDED:  # Forgetting one would revive it, so end them all.
            self._key, self._ended = secrets.token_bytes(32), set()

    def _signature(self, claim: str) -> str:
        return hmac.digest(self._key, claim.encode(errors="surrogatepass"), "sha256").hex()


def _unexpired(cookie: str) -> bool:
    return int(cookie.split(".")[1]) > time.time()


def _same(one: str, other: str) -> bool:
    """Digests have one length, so comparing them does not give away the token's."""
    first, second = (hashlib.sha256(t.encode(errors="surrogatepass")) for t in (one, other))
    return hmac.compare_digest(first.digest(), second.digest())
