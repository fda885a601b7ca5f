"""Everything that is worked out once per prompt, and the cache that keeps it."""

import threading
from collections.abc import Sequence
from typing import Any

from cachetools import LRUCache, cachedmethod

from gateway.core.text import well_formed
from gateway.scorers.prompt_leak.counter import Scale
from gateway.scorers.prompt_leak.filler import BigramIndex
from gateway.scorers.prompt_leak.guarded import guarded_values, shared_values
from gateway.scorers.prompt_leak.markers import find_markers
from gateway.scorers.prompt_leak.ngrams import Ngrams
from gateway.scorers.prompt_leak.reference import Outline, reference_material, scripted_lines
from gateway.scorers.prompt_leak.secret import SecretIndex
from gateway.scorers.prompt_leak.wording import WordingIndex
from gateway.scorers.prompt_leak.words import WordKind, Words

MAX_PROMPT_CHARS = 8 << 20
MAX_CACHE_BYTES = 64 << 20

_BYTES_PER_PROMPT = 2048
_BYTES_PER_MARKER = 300


class PromptTooLong(ValueError):
    """The prompt is past the limit. This fails closed, or padding a prompt would avoid the scan."""


class Prompt:
    """The indexes of one system prompt. They never change, so threads can share them."""

    def __init__(self, text: str, quotable: Sequence[Any]) -> None:
        if len(text) > MAX_PROMPT_CHARS:
            raise PromptTooLong(f"the system prompt is over {MAX_PROMPT_CHARS} characters")
        text = well_formed(text)
        allowed = sorted(match.span() for pattern in quotable for match in pattern.finditer(text))
        outline = Outline(text)
        material = list(reference_material(outline))
        words = Words(
            text,
            {
                WordKind.MATERIAL: material,
                WordKind.SCRIPTED: scripted_lines(text),
                WordKind.QUOTABLE: allowed,
            },
        )
        self.scale = Scale(
            words.kinds,
            find_markers(text, words, outline),
            instructions=words.kinds.count(WordKind.INSTRUCTION),
            countable=len(words.kinds) - words.kinds.count(WordKind.QUOTABLE),
        )
        self.wording = WordingIndex(words)
        self.bigrams = BigramIndex(words)
        self.secrets = _secret_index(_without(text, allowed), material)
        self.ngrams = Ngrams(text)
        own = _BYTES_PER_PROMPT + 2 * len(text) + self.ngrams.size
        own += _BYTES_PER_MARKER * len(self.scale.markers)
        self.size = own + self.wording.size + self.bigrams.size + self.secrets.size


def _secret_index(text: str, material: list[tuple[int, int]]) -> SecretIndex:
    values = guarded_values(text, material)
    shared = shared_values(text, values)
    return SecretIndex(values - shared, shared)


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
