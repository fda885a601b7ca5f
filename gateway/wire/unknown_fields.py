"""Unknown strings in a stream's deltas, which a client may join from frame to frame."""

from dataclasses import replace
from typing import Any

from gateway.wire.content import FrameContent, Source, Text, path_key
from gateway.wire.document import Path

_LONGER_THAN_A_TOKEN = 8


class UnknownFieldJoiner:
    """Scans each both alone and joined to those at the same place in the frames before it."""

    def __init__(self, like: Source, opaque: frozenset[str]) -> None:
        """`like` gives the channel, and a key for what the deltas belong to, such as a choice."""
        self._like, self._opaque = like, opaque
        self._open: dict[str, tuple[Source, str, int]] = {}

    def read(self, delta: Any, at: Path, out: FrameContent) -> None:
        """Call it once the known fields have been taken from the frame."""
        first = len(out.items)
        out.sweep(delta, at, self._opaque, self._like)
        if not out.items:  # A frame with no text says nothing about what has ended.
            return
        earlier, self._open = self._open, {}
        for item in out.items[first:]:
            if type(item) is not Text or item.restore is not str:
                continue
            key = f"{self._like.key}.{path_key(item.path[len(at) :])}"
            source, opening, repeats = earlier.get(key) or (
                replace(item.source, key=key),
                item.text,
                0,
            )
            self._open[key] = (source, opening if item.text == opening else "", repeats + 1)
            if item.text == opening and repeats > 1 and len(opening) >= _LONGER_THAN_A_TOKEN:
                out.end(source, certain=True)  # A label in every frame must not hold them all.
            else:
                out.items.append(Text(source, item.text, item.path))
        for key in earlier.keys() - self._open.keys():
            out.end(earlier[key][0])

    def end(self, out: FrameContent) -> None:
        for source, *_ in self._open.values():
            out.end(source)
        self._open = {}
