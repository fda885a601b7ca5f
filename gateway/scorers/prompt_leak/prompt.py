"""What is worked out for a system prompt: a compact index, and a view of it for the matchers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from gateway.core.work import Stop, Work
from gateway.scorers.prompt_leak.counter import Scale
from gateway.scorers.prompt_leak.digits import Digits, Variant
from gateway.scorers.prompt_leak.filler import BigramIndex, Bigrams
from gateway.scorers.prompt_leak.guarded import Candidates, find_candidates, judge, spans_read
from gateway.scorers.prompt_leak.markers import find_markers
from gateway.scorers.prompt_leak.ngrams import NgramIndex, Ngrams
from gateway.scorers.prompt_leak.pacing import collect
from gateway.scorers.prompt_leak.reference import Outline, reference_material, scripted_lines
from gateway.scorers.prompt_leak.secret import SecretIndex
from gateway.scorers.prompt_leak.seeds import SeedIndex, Seeds
from gateway.scorers.prompt_leak.words import WordKind, Words

type Spans = Sequence[tuple[int, int]]

_BYTES_PER_INDEX = 4096
_BYTES_PER_SPAN = 120
_SPANS_AT_ONCE = 128
_UNPACKED_BYTES_PER_CHAR = 80


@dataclass(frozen=True, slots=True, eq=False)
class PromptIndex:
    """All that is costly to work out. It also serves prompts that differ only in a few digits."""

    digits: Digits
    allowed: Spans
    """The matches of the `quotable` option."""
    pinned: Spans
    """Where the value of a digit decided how the prompt was read."""
    words: Words
    scale: Scale
    seeds: SeedIndex
    bigrams: BigramIndex
    ngrams: NgramIndex
    candidates: Candidates
    secrets: SecretIndex

    @property
    def size(self) -> int:
        """The memory used, roughly, in bytes."""
        own = _BYTES_PER_INDEX + self.digits.size
        own += _BYTES_PER_SPAN * (len(self.allowed) + len(self.pinned))
        own += self.words.size + self.scale.markers.size + self.candidates.size
        return own + self.seeds.size + self.bigrams.size + self.ngrams.size + self.secrets.size

    def variant(self, text: str) -> Variant | None:
        """Compare a prompt of the same shape. Returns None if it needs an index of its own."""
        variant = self.digits.compare(text)
        return None if variant is None or variant.touches(self.pinned) else variant


def build_index(text: str, allowed: Spans) -> Work[PromptIndex]:
    outline = yield from Outline.read(text)
    material = yield from collect(reference_material(outline), _SPANS_AT_ONCE)
    yield Stop.PAUSE
    scripted = yield from scripted_lines(text)
    parts = {WordKind.MATERIAL: material, WordKind.SCRIPTED: scripted, WordKind.QUOTABLE: allowed}
    words = yield from Words.read(text, parts)
    scale = Scale(
        words.kinds,
        (yield from find_markers(text, words, outline)),
        instructions=words.kinds.count(WordKind.INSTRUCTION),
        countable=len(words.kinds) - words.kinds.count(WordKind.QUOTABLE),
    )
    guarding = _without(text, allowed)
    candidates = yield from find_candidates(guarding, material)
    return PromptIndex(
        (yield from Digits.read(text)),
        allowed,
        outline.pinned(),
        words,
        scale,
        (yield from SeedIndex.build(text, words)),
        (yield from BigramIndex.build(text, words)),
        (yield from NgramIndex.build(text)),
        candidates,
        (yield from SecretIndex.build(*(yield from judge(guarding, candidates)))),
    )


@dataclass(frozen=True, slots=True, eq=False)
class Prompt:
    """One system prompt, as the matchers see it. Threads can share it."""

    scale: Scale
    seeds: Seeds
    bigrams: Bigrams
    ngrams: Ngrams
    secrets: SecretIndex
    size: int
    """The memory used, roughly, in bytes, once all its parts are unpacked."""

    @classmethod
    def build(cls, index: PromptIndex, variant: Variant) -> Work[Self]:
        secrets, text = index.secrets, variant.text
        guarding = (_without(each, index.allowed) for each in (text, variant.indexed))
        if variant.changed and variant.touches(
            spans_read(guarding, index.candidates, secrets.values)
        ):
            values = yield from judge(_without(text, index.allowed), index.candidates)
            if values != secrets.values:
                secrets = yield from SecretIndex.build(*values)
        return cls(
            index.scale,
            Seeds(index.seeds, variant),
            Bigrams(index.bigrams, variant),
            Ngrams(index.ngrams, variant),
            secrets,
            index.size + secrets.size + _UNPACKED_BYTES_PER_CHAR * len(text),
        )


def _without(text: str, spans: Spans) -> str:
    """`text` with the sorted `spans` blanked, so that offsets still hold."""
    pieces, position = [], 0
    for start, end in spans:
        if end > max(start, position):
            pieces += [text[position:start], "\n" * (end - max(start, position))]
            position = end
    return "".join(pieces) + text[position:]
