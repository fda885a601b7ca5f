"""Text as a model's token ids, and windows over them."""

from collections.abc import Sequence
from typing import Any

type Ids = tuple[int, ...]


class ModelTokenizer:
    """Wraps a `tokenizers.Tokenizer`. It never truncates, and several threads may use it."""

    def __init__(self, tokenizer: Any, limit: int) -> None:
        tokenizer.no_truncation()
        tokenizer.no_padding()
        self._tokenizer = tokenizer
        probe = tokenizer.encode("a")
        own = [index for index, added in enumerate(probe.special_tokens_mask) if not added]
        self._before = tuple(probe.ids[: own[0]])
        self._after = tuple(probe.ids[own[-1] + 1 :])
        self.leading = len(self._before)
        """How many markers come before the text in an input."""
        self.limit = limit
        """The most tokens that the model reads, its own markers included."""

    def room(self, wanted: int | None = None) -> int:
        """How many of a text's tokens fit in an input of that size, or in the model's largest."""
        return min(wanted or self.limit, self.limit) - len(self._before) - len(self._after)

    def ids(self, text: str) -> Ids:
        return tuple(self._encode(text).ids)

    def located(self, text: str) -> tuple[Ids, list[tuple[int, int]]]:
        """The tokens, and the code points at which each starts and ends."""
        encoding = self._encode(text)
        return tuple(encoding.ids), encoding.offsets

    def split(self, text: str, at: int) -> tuple[Ids, Ids]:
        """The tokens that end by a character offset, and the rest."""
        encoding = self._encode(text)
        count = sum(end <= at for _, end in encoding.offsets)
        return tuple(encoding.ids[:count]), tuple(encoding.ids[count:])

    def marked(self, ids: Ids) -> Ids:
        """Add the special tokens that the model expects around an input."""
        return self._before + ids + self._after

    def _encode(self, text: str) -> Any:
        # The batch call releases the GIL, so a long reply does not stall the event loop.
        return self._tokenizer.encode_batch([text], add_special_tokens=False)[0]


def windows(ids: Ids, size: int, overlap: int) -> list[Ids]:
    """Cut ids into overlapping windows. The last ends with the text, so it is full too."""
    last = max(len(ids) - size, 0)
    step = size - min(overlap, size * 3 // 4)
    return [ids[start : start + size] for start in (*range(0, last, step), last)]


def padded(batch: Sequence[Ids], pad: int) -> tuple[list[list[int]], list[list[int]]]:
    """The ids at one length, and their attention mask."""
    width = max(map(len, batch))
    return (
        [[*ids, *[pad] * (width - len(ids))] for ids in batch],
        [[1] * len(ids) + [0] * (width - len(ids)) for ids in batch],
    )
