"""Everything that is worked out once per prompt, and the cache that keeps it."""

import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from gateway.core.text import well_formed
from gateway.scorers.prompt_leak.guarded import guarded_values
from gateway.scorers.prompt_leak.secret import Secrets
from gateway.scorers.prompt_leak.wording import Wording

MAX_PROMPT_CHARS = 8 << 20
MAX_CACHE_BYTES = 64 << 20
MAX_OVERLAP_CHARS = 1 << 15
"""How much of each text `ngram_overlap` reads."""

_BYTES_PER_NGRAM = 100
_BYTES_PER_PROMPT = 2048


class PromptTooLong(ValueError):
    """Not an abstention: a prompt that is padded past the limit must fail closed."""


class Prompt:
    """Never changed once built, so threads can share it."""

    def __init__(self, text: str, quotable: Sequence[Any]) -> None:
        if len(text) > MAX_PROMPT_CHARS:
            raise PromptTooLong(f"the system prompt is over {MAX_PROMPT_CHARS} characters")
        protected = list(_protected(well_formed(text), quotable))
        self.wording = Wording(protected)
        self.secrets = Secrets(guarded_values("\n".join(protected)))
        self._ngrams = frozenset(_ngrams(text))
        own = _BYTES_PER_PROMPT + 2 * len(text) + len(self._ngrams) * _BYTES_PER_NGRAM
        self.size = own + self.wording.size + self.secrets.size

    def ngram_overlap(self, text: str) -> float:
        """The share of the prompt's character 4-grams that `text` holds."""
        return len(self._ngrams.intersection(_ngrams(text))) / max(len(self._ngrams), 1)


def _ngrams(text: str) -> Iterator[int]:
    """Four UTF-16 units read as one integer, which is far cheaper than slicing the string."""
    units = memoryview(text[:MAX_OVERLAP_CHARS].lower().encode("utf-16-le", "replace"))
    shifted = (units[offset:] for offset in (0, 2, 4, 6))
    return chain.from_iterable(view[: len(view) // 8 * 8].cast("Q") for view in shifted)


def _protected(text: str, quotable: Sequence[Any]) -> Iterator[str]:
    """The stretches of the prompt that no `quotable` pattern matches."""
    position = 0
    spans = sorted(match.span() for pattern in quotable for match in pattern.finditer(text))
    for start, end in spans:
        if start < end:
            yield text[position:start]
            position = max(position, end)
    yield text[position:]


class PromptCache:
    """Drops the least recently used prompts past `max_bytes`, but always keeps the newest."""

    def __init__(self, quotable: Sequence[Any], max_bytes: int = MAX_CACHE_BYTES) -> None:
        self._quotable = quotable
        self._max_bytes = max_bytes
        self._prompts: OrderedDict[str, Prompt] = OrderedDict()
        self._lock = threading.Lock()
        self.size = 0

    def get(self, text: str) -> Prompt:
        with self._lock:
            if known := self._prompts.get(text):
                self._prompts.move_to_end(text)
                return known
        # Outside the lock, so that a long prompt on one thread does not stall the other.
        built = Prompt(text, self._quotable)
        with self._lock:
            prompt = self._prompts.setdefault(text, built)
            if prompt is built:
                self.size += built.size
            while self.size > self._max_bytes and len(self._prompts) > 1:
                self.size -= self._prompts.popitem(last=False)[1].size
        return prompt
