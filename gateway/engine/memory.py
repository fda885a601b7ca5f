"""What one exchange has worked out that the next can use. It lasts as long as its policy."""

import hashlib
from weakref import WeakKeyDictionary

from gateway.engine.masking import Masker
from gateway.policy.policy import Policy

_LABELS = 1000
_LABEL_CHARS = 200
_CLEAN_TEXTS = 50_000
"""In each of two generations."""


class Memory:
    def __init__(self, policy: Policy) -> None:
        self._maskers = policy.maskers
        self._labels: dict[str, str] = {}
        self._clean: set[bytes] = set()
        self._older: set[bytes] = set()

    def label(self, text: str) -> str:
        """As `Masker.label`, for the few names that keep coming."""
        if (masked := self._labels.get(text)) is None:
            masked = Masker(self._maskers).label(text)
            if len(text) <= _LABEL_CHARS:
                if len(self._labels) >= _LABELS:
                    self._labels.clear()
                self._labels[text] = masked
        return masked

    def is_clean(self, key: bytes) -> bool:
        """`key` is from `key_of`, so no text is kept."""
        if key in self._older:
            self.remember_clean(key)
        return key in self._clean

    def remember_clean(self, key: bytes) -> None:
        if len(self._clean) >= _CLEAN_TEXTS:
            self._older, self._clean = self._clean, set()
        self._clean.add(key)


def key_of(text: str, how: str) -> bytes:
    """`how` has to tell apart all else that a scan depends on, and hold no NUL."""
    return hashlib.sha256(f"{how}\0{text}".encode("utf-8", "surrogatepass")).digest()[:16]


_memories: WeakKeyDictionary[Policy, Memory] = WeakKeyDictionary()


def memory_of(policy: Policy) -> Memory:
    return _memories.get(policy) or _memories.setdefault(policy, Memory(policy))
