"""Everything that is worked out once per prompt, and the cache that keeps it."""

import threading
from collections.abc import Sequence
from itertools import chain
from typing import Any

from cachetools import LRUCache, cachedmethod

from gateway.core.text import well_formed
from gateway.scorers.prompt_leak.counter import MIN_WHOLE_WORDS, LeakCounter
from gateway.scorers.prompt_leak.filler import BigramIndex
from gateway.scorers.prompt_leak.guarded import guarded_values
from gateway.scorers.prompt_leak.ngrams import Ngrams
from gateway.scorers.prompt_leak.reference import reference_material, scripted_lines
from gateway.scorers.prompt_leak.secret import SecretIndex
from gateway.scorers.prompt_leak.wording import WordingIndex
from gateway.scorers.prompt_leak.words import Words

MAX_PROMPT_CHARS = 8 << 20
MAX_CACHE_BYTES = 64 << 20

_BYTES_PER_PROMPT = 2048


class PromptTooLong(ValueError):
    """The prompt is past the limit. This fails closed, or padding a prompt would avoid the scan."""


class Prompt:
    """The indexes of one system prompt. They never change, so threads can share them."""

    def __init__(self, text: str, quotable: Sequence[Any]) -> None:
        if len(text) > MAX_PROMPT_CHARS:
            raise PromptTooLong(f"the system prompt is over {MAX_PROMPT_CHARS} characters")
        text = well_formed(text)
        allowed = sorted(match.span() for pattern in quotable for match in pattern.finditer(text))
        material = list(reference_material(text))
        words = Words(text, chain(allowed, material, scripted_lines(text)))
        self._protected = words.protected
        self._whole = max(words.protected.count(1), min(len(words.protected), MIN_WHOLE_WORDS))
        self.wording = WordingIndex(words)
        self.bigrams = BigramIndex(words)
        self.secrets = SecretIndex(guarded_values(_without(text, allowed), material))
        self.ngrams = Ngrams(text)
        own = _BYTES_PER_PROMPT + 2 * len(text) + self.ngrams.size
        self.size = own + self.wording.size + self.bigrams.size + self.secrets.size

    def counter(self) -> LeakCounter:
        return LeakCounter(self._protected, self._whole)


def _without(text: str, spans: list[tuple[int, int]]) -> str:
    """`text` with the sorted `spans` blanked, so that offsets still hold."""
    pieces, position = [], 0
    for start, end in spans:
        if end > max(start, position):
            pieces += [text[position:start], "\n" * (end - max(start, position))]
            position = end
    return "".join(pieces) + text[position:]


class PromptCache:
    """Drops the least recently used prompts past `max_bytes`, but always keeps the newest."""

    def __init__(self, quotable: Sequence[Any], max_bytes: int = MAX_CACHE_BYTES) -> None:
        self._quotable = quotable
        self._lock = threading.Lock()
        # A prompt larger than the cache counts as filling it, since cachetools would refuse it.
        self._prompts = LRUCache[str, Prompt](max_bytes, lambda prompt: min(prompt.size, max_bytes))

    @property
    def size(self) -> float:
        return self._prompts.currsize

    # A prompt is built outside the lock, so a long one on one thread does not stall the others.
    @cachedmethod(lambda self: self._prompts, lambda self, text: text, lambda self: self._lock)
    def get(self, text: str) -> Prompt:
        return Prompt(text, self._quotable)
