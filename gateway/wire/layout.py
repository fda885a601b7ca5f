"""Where the values of a long JSON object stand in its bytes, so that one can be read or replaced.

A body is walked as Latin-1, which makes each offset in the text an offset in the bytes. Nothing
that is decoded that way is kept: `document.parse` reads the values properly, with its checks.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gateway.wire.document import REMOVE, Path, dump, parse_again, put

type Extent = tuple[int, int]
"""The start and the end of a value."""

_SPACE = re.compile(r"[ \t\n\r]*")
_decode_at = json.JSONDecoder().raw_decode


class Cursor:
    """A place in a JSON text. A method raises `ValueError` if the text is not what it expects."""

    def __init__(self, data: bytes) -> None:
        self._text = data.decode("latin-1")
        self.at = 0

    def peek(self) -> str:
        """The next character that is not white space. The cursor moves up to it."""
        space = _SPACE.match(self._text, self.at)
        assert space
        self.at = space.end()
        return self._text[self.at : self.at + 1]

    def skip_value(self) -> None:
        _, self.at = _decode_at(self._text, self.at)

    def keys(self) -> Iterator[str]:
        """Walk an object. At each key the cursor is on the value, and the caller moves past it."""
        for _ in self.items("{}"):
            key, self.at = _decode_at(self._text, self.at)
            self._take(":")
            self.peek()
            yield str(key)

    def items(self, brackets: str = "[]") -> Iterator[None]:
        """Walk a list. The cursor stops on an item, and the caller moves past one or more."""
        self._take(brackets[0])
        more = self.peek() != brackets[1]
        while more:
            yield
            if more := self.peek() == ",":
                self._take(",")
                self.peek()
        self._take(brackets[1])

    def _take(self, character: str) -> None:
        if self.peek() != character:
            raise ValueError(f"expected {character}")
        self.at += 1


def replace_extents(data: bytes, new: Mapping[Extent, bytes]) -> bytes:
    """The bytes with each of these extents, which must not overlap, replaced."""
    view, parts, done = memoryview(data), list[bytes | memoryview](), 0
    for (start, end), value in sorted(new.items()):
        parts += view[done:start], value
        done = end
    return b"".join([*parts, view[done:]])


def splice(data: bytes, changes: Sequence[tuple[Extent, Path, Any]]) -> bytes:
    """Make changes, each at a path inside the value at an extent. No other byte changes."""
    values: dict[Extent, list[Any]] = {}
    for extent, path, value in changes:
        assert path or value is not REMOVE
        if extent not in values:
            values[extent] = [parse_again(data[extent[0] : extent[1]])]
        put(values[extent], (0, *path), value)
    return replace_extents(data, {extent: dump(value) for extent, [value] in values.items()})
