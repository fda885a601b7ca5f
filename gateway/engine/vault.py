"""The values of a conversation whose history the provider holds, encrypted in the shared state.

A *handle* is an id by which a request carries on from what the provider holds: a previous response,
a stored conversation, or a compacted history. A handle opens the values of the requests that led to
it, and no others. The vault is never listed: a value is looked up by the code of its stand-in.
"""

import base64
import hmac
import json
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from itertools import batched

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from gateway.core.ids import keyed
from gateway.core.state import FIELDS, SharedState
from gateway.core.work import Stop, Work
from gateway.engine.pseudonyms import Pseudonym

_VERSION = b"vault 1"
_PART_CHARS = 512
"""A value is stored in parts of this size, so that the table's bound is also one on its bytes."""
_PARTS = FIELDS // 2
"""The most parts of one value. The other half of its fields can be an earlier write's."""
_WRITES = 5000
"""The most parts that one exchange writes."""
_LINKED = 16
"""The most sets of values that a link names. Past that, it names the handles before it."""
_SCOPES = 500
"""The most sets that one request opens. Each turn that adds values to a chain makes one."""
_TAG_CHARS = 8


class Vault:
    """One exchange's view of the vault."""

    def __init__(
        self,
        state: SharedState,
        hash_key: bytes,
        app: str | None,
        seconds: float,
        handles: Sequence[str],
        named: str | None,
        appends: bool,
    ) -> None:
        """`named` is the app's own id for the conversation, which opens its values too.

        With `appends`, the provider adds the request to what the first handle names.
        """
        self._state, self._hash_key, self._app, self._seconds = state, hash_key, app, seconds
        self._roots = [self._key("handle", handle) for handle in handles[:_LINKED]]
        # Several users may carry on from one response, so each exchange's values are its own.
        self._own = self._key("conversation", named) if named else os.urandom(12).hex()
        self._written_to = self._roots[0] if appends else self._own
        self._opens_own = bool(named)
        self._known: tuple[int, list[str]] = (-1, [])
        self._writes = 0
        self.left_out = 0
        """Values that were too long or too many to keep."""

    def get(self, code: str) -> Pseudonym | None:
        for scope in self._scopes():
            key = self._key(scope, code)
            if not (entries := self._state.fields("vault", key)):
                continue
            tag = entries[-1].field[:_TAG_CHARS]
            parts = sorted((e.field, e.value) for e in entries if e.field.startswith(tag))
            try:
                sealed = base64.b64decode("".join(value for _, value in parts))
                plain = self._cipher.decrypt(sealed, [_VERSION, key.encode()])
            except (InvalidTag, ValueError):  # Parts have been evicted, or have yet to arrive.
                continue
            self._write(key, plain)  # A value that is in use does not expire.
            return Pseudonym(**json.loads(plain))
        return None

    def keep(self, pseudonyms: Mapping[str, Pseudonym]) -> Work[None]:
        scope = self._written_to
        self._opens_own |= bool(pseudonyms)
        for count, (code, pseudonym) in enumerate(pseudonyms.items(), 1):
            self._write(self._key(scope, code), json.dumps(asdict(pseudonym)).encode())
            if count % 100 == 0:
                yield Stop.PAUSE

    def link(self, handle: str) -> None:
        """Let a handle that the reply gave out open all that this exchange can."""
        own = dict.fromkeys([self._written_to, self._own] if self._opens_own else [])
        if self._written_to in self._roots:
            own[self._written_to] = None
        # Naming the sets themselves spares a long chain from needing each of its links.
        sets = own | dict.fromkeys(s for root in self._roots for s in self._linked(root) or [root])
        key = self._key("handle", handle)
        if len(sets) > _LINKED and key not in self._roots:
            sets = own | dict.fromkeys(self._roots)
        self._state.put("handles", key, ",".join(list(sets)[: 2 * _LINKED]) or key, self._seconds)

    def _scopes(self) -> list[str]:
        """The sets of values that the request opens, nearest first.

        A handle also stands for a set of its own. If its link was only late, a later look finds it.
        """
        if self._known[0] != (changes := self._state.changes["handles"]):
            scopes = [self._own, *self._roots]
            for scope in scopes:
                if len(scopes) < _SCOPES:
                    scopes += [linked for linked in self._linked(scope) if linked not in scopes]
            self._known = changes, scopes
        return self._known[1]

    def _linked(self, key: str) -> Iterable[str]:
        link = self._state.get("handles", key)
        return link.value.split(",") if link else []

    def _write(self, key: str, plain: bytes) -> None:
        sealed = base64.b64encode(self._cipher.encrypt(plain, [_VERSION, key.encode()])).decode()
        parts, tag = list(batched(sealed, _PART_CHARS)), sealed[:_TAG_CHARS]
        renew_at = time.time() + self._seconds / 2
        stored = self._state.fields("vault", key)
        if sum(e.field.startswith(tag) and e.expires > renew_at for e in stored) == len(parts):
            return
        if len(parts) > _PARTS or self._writes + len(parts) > _WRITES:
            self.left_out += 1
            return
        self._writes += len(parts)
        for place, part in enumerate(parts):
            self._state.put("vault", key, "".join(part), self._seconds, f"{tag}{place:02}")

    @cached_property
    def _cipher(self) -> AESSIV:
        """Deterministic, so that a value which is stored already need not be written again."""
        return AESSIV(hmac.digest(self._hash_key, _VERSION, "sha512"))

    def _key(self, *parts: str) -> str:
        return keyed(self._hash_key, self._app, "vault", *parts)
