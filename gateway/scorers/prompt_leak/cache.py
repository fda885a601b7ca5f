"""Keeps the prompts' indexes for the whole process, so that they outlast a policy reload."""

import hashlib
import threading
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from cachetools import LRUCache

from gateway.core.text import well_formed
from gateway.core.work import Stop, Work, run_to_end
from gateway.scorers.prompt_leak.digits import shape_of
from gateway.scorers.prompt_leak.prompt import Prompt, PromptIndex, build_index

MAX_PROMPT_CHARS = 8 << 20
MAX_CACHE_BYTES = 256 << 20
MAX_INDEXES = 1200
"""Without this limit, short prompts that never come again would slowly fill the whole cache."""
MAX_RECENT_BYTES = 32 << 20
MAX_RECENT = 64


class PromptTooLong(ValueError):
    """The prompt is past the limit. This fails closed, or padding a prompt would avoid the scan."""


class _Build:
    """An index under construction. All who wait for it take turns to advance it."""

    def __init__(self, work: Work[PromptIndex]) -> None:
        self._work = work
        self._lock = threading.Lock()
        self._outcome: PromptIndex | Exception | None = None

    def finish(self) -> Work[PromptIndex]:
        while (outcome := self._advance()) is None:
            yield Stop.PAUSE
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _advance(self) -> PromptIndex | Exception | None:
        with self._lock:
            try:
                if self._outcome is None:
                    next(self._work)
            except StopIteration as finished:
                self._outcome = finished.value
            except Exception as error:
                self._outcome = error
            return self._outcome


class PromptCache:
    """Holds many compact indexes, and a few recent prompts with the parts that they have unpacked.

    Each of the two drops its least recently used entries, but always keeps the newest.
    """

    def __init__(self, max_bytes: int = MAX_CACHE_BYTES) -> None:
        self._lock = threading.Lock()
        self._indexes = _bounded(max_bytes, MAX_INDEXES)
        self._recent = _bounded(min(max_bytes, MAX_RECENT_BYTES), MAX_RECENT)
        self._builds = WeakValueDictionary[Hashable, _Build]()

    @property
    def size(self) -> float:
        """The bytes that the indexes are charged."""
        return self._indexes.currsize

    def get(self, text: str, quotable: Sequence[Any] = ()) -> Prompt:
        """`quotable` has the compiled patterns of the scorer's option of that name."""
        return self._known(text, quotable) or run_to_end(self._add(text, quotable))

    def prepare(self, text: str, quotable: Sequence[Any] = ()) -> Work[None]:
        """Do the work of `get` in slices."""
        if not self._known(text, quotable):
            yield from self._add(text, quotable)

    def _known(self, text: str, quotable: Sequence[Any]) -> Prompt | None:
        with self._lock, suppress(KeyError):
            prompt: Prompt = self._recent[_key(text, quotable)]
            return prompt
        return None

    def _add(self, written: str, quotable: Sequence[Any]) -> Work[Prompt]:
        if len(written) > MAX_PROMPT_CHARS:
            raise PromptTooLong(f"the system prompt is over {MAX_PROMPT_CHARS} characters")
        text = well_formed(written)
        allowed = sorted(match.span() for pattern in quotable for match in pattern.finditer(text))
        key = hashlib.sha256(b"%a%s" % (allowed, shape_of(text.encode()))).digest()
        with self._lock:
            index = self._indexes.get(key)
        # A build that was under way for other digits may not serve, so this can repeat.
        while not index or not (variant := index.variant(text)):
            with self._lock:
                build = self._builds.setdefault(key, _Build(build_index(text, allowed)))
            index = yield from build.finish()
            with self._lock:
                self._indexes[key] = index
                if self._builds.get(key) is build:
                    del self._builds[key]
        prompt = yield from Prompt.build(index, variant)
        with self._lock:
            self._recent[_key(written, quotable)] = prompt
        return prompt


def _key(text: str, quotable: Sequence[Any]) -> Hashable:
    return (text, *(pattern.pattern for pattern in quotable)) if quotable else text


def _bounded(max_bytes: int, max_entries: int) -> LRUCache[Hashable, Any]:
    # An entry larger than the cache counts as filling it, since cachetools would refuse it.
    least = max_bytes // max_entries
    return LRUCache(max_bytes, lambda entry: min(max(entry.size, least), max_bytes))
