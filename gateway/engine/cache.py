"""What one exchange has worked out that the next can use. A cache lasts as long as its policy."""

import hashlib
from weakref import WeakKeyDictionary

from cachetools import LRUCache

from gateway.engine.long_bodies import Batch, BatchCache
from gateway.engine.stand_ins import words_of
from gateway.policy.policy import Policy
from gateway.scorers.base import Finding
from gateway.scorers.masking import LABEL_CHARS, Masker

_LABELS = 1000
_CLEAN_TEXTS = 50_000
_FINDINGS = 50_000
"""Texts and findings together."""


class ScanCache:
    """Results of scanning texts that come again and again: model names, and history."""

    def __init__(self, policy: Policy) -> None:
        self.clean: LRUCache[bytes, bool] = LRUCache(_CLEAN_TEXTS)
        """Texts in which no guarding rule found anything, by `key_of`, so no text is kept."""
        self.findings: LRUCache[tuple[str, bytes], list[Finding]] = LRUCache(
            _FINDINGS, getsizeof=lambda findings: 1 + len(findings)
        )
        """What each scorer found in a turn, by its fingerprint and the text's `key_of`."""
        self.batches: BatchCache = LRUCache(policy.limits.history_cache_bytes, Batch.footprint)
        """Stretches of long requests as they were read, text included."""
        pseudonymizing = (rule for rule in policy.rules if rule.action == "pseudonymize")
        self.stand_in_categories = {
            words_of(category)
            for rule in pseudonymizing
            for category in (*rule.scorer.scorer.categories, rule.scorer.name)
        }
        self.masker = Masker(policy.maskers)
        self._labels: LRUCache[str, str] = LRUCache(_LABELS)

    def label(self, text: str) -> str:
        """The result of `Masker.label`."""
        if (masked := self._labels.get(text)) is None:
            masked = self.masker.label(text)
            if len(text) <= LABEL_CHARS:
                self._labels[text] = masked
        return masked


def key_of(text: str, how: str) -> bytes:
    """A text's cache key. `how` names all else that its scan depends on, and holds no NUL."""
    digest = hashlib.sha256(f"{how}\0".encode("utf-8", "surrogatepass"))
    digest.update(text.encode("utf-8", "surrogatepass"))
    return digest.digest()[:16]


_caches: WeakKeyDictionary[Policy, ScanCache] = WeakKeyDictionary()


def cache_of(policy: Policy) -> ScanCache:
    return _caches.get(policy) or _caches.setdefault(policy, ScanCache(policy))
