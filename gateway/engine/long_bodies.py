"""Reading a long request without parsing again what an earlier request also held.

An agent sends its whole history and all its tool definitions with every turn. Those two lists are
cut into batches of consecutive items. A batch is parsed and read once, and is then recognised by
the digest of its bytes. What is left of the body is small, and is parsed as usual.
"""

import hashlib
import sys
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cachetools import LRUCache

from gateway.core.limits import Limits
from gateway.core.work import Stop, TimeSlice, Work
from gateway.wire.content import FrameContent, Text
from gateway.wire.document import REMOVE, Object, Path, check_size, parse
from gateway.wire.formats.base import Format
from gateway.wire.layout import Cursor, Extent, replace_extents, splice
from gateway.wire.request import MessageReader, Request, ToolNames

BATCH_BYTES = 16 * 1024
"""A batch ends with the item that makes it this long. A body under twice this is parsed whole."""
_SAMPLE_STRIDE = 61
_TOOLS = "tools"
_BYTES_PER_EFFORT = 16
_ITEM_EFFORT = 50
_TEXT_OVERHEAD, _SCHEMA_OVERHEAD = 600, 8
"""The bytes of a text's path and source, and how many times its size a parsed schema takes."""


@dataclass(slots=True, eq=False)
class Batch:
    """Consecutive items of a list, as they were read. Exchanges change only its `ruled_out`."""

    digest: bytes
    extents: list[Extent]
    """Where each item stands, from the start of the first."""
    reader: MessageReader | None
    read: Request
    """What the format made of the items."""
    unclaimed: list[tuple[None, Text]]
    """The strings that the format left, which count among the request's settings."""
    schemas: list[Any]
    """What is left of the items, if they may hold JSON schemas."""
    ruled_out: dict[object, set[int]] = field(default_factory=dict)
    """For `RequestTexts`: by question, the texts that are known not to matter to it."""

    def footprint(self) -> int:
        texts = [item.text for _, item in (*self.read.texts, *self.unclaimed)]
        strings = {id(text): text for text in (*texts, *(turn.text for turn in self.read.turns))}
        size = sum(map(sys.getsizeof, strings.values()))
        size += _TEXT_OVERHEAD * (len(texts) + len(self.extents))
        return size + (_SCHEMA_OVERHEAD * self.extents[-1][1] if self.schemas else 0)


type BatchCache = LRUCache[object, Batch]


class _Found(NamedTuple):
    """A batch's place in one body."""

    first: int
    """The index of its first item."""
    start: int
    extents: list[Extent]
    cache_key: object
    known: Batch | None = None

    @property
    def end(self) -> int:
        return self.start + self.extents[-1][1]


class LongBody:
    """One long request: where its values stand, and the batches of its lists."""

    def __init__(self, plain: bytes, api: type[Format], limits: Limits, cache: BatchCache) -> None:
        self._plain, self._api, self._limits, self._cache = plain, api, limits, cache
        self._time_slice = TimeSlice()
        self._members: dict[str, Extent] = {}
        self._lists: dict[str, list[_Found]] = {}
        self.history: list[Batch] = []
        self.tools: list[Batch] = []

    def read(self, path: str) -> Work[Object | None]:
        """The body's JSON, in which the history has been read already. Raises `Unreadable`.

        The result is None if the body is not of the usual shape, and has to be parsed whole.
        """
        check_size(self._plain, self._limits)
        try:
            yield from self._walk()
        except (ValueError, RecursionError):
            return None
        emptied = {self._members[key]: b"[]" for key in self._lists}
        document: Object = parse(replace_extents(self._plain, emptied), self._limits)
        if (reader := self._api.message_reader(document, path)) is None:
            return None
        if _TOOLS in self._lists:
            self.tools = yield from self._read_list(_TOOLS, None)
        if (key := self._api.history_key) in self._lists:
            self.history = yield from self._read_list(key, reader)
            document[key] = tuple(batch.read for batch in self.history)
        return document

    def rewrite(self, changes: Sequence[tuple[Path, Any]]) -> bytes | None:
        """The body with these changes spliced in, or None if one removes a key or a whole item."""
        located = [(*self._locate(path), value) for path, value in changes]
        if any(
            extent is None or (value is REMOVE and not inner) for extent, inner, value in located
        ):
            return None
        return splice(self._plain, [(e, inner, value) for e, inner, value in located if e])

    def _locate(self, path: Path) -> tuple[Extent | None, Path]:
        """The smallest known value that holds a path, and the rest of the path."""
        match path:
            case (str(key), int(index), *inner) if key in self._lists:
                batches = self._lists[key]
                found = batches[bisect_right(batches, index, key=lambda own: own.first) - 1]
                start, end = found.extents[index - found.first]
                return (found.start + start, found.start + end), tuple(inner)
            case (str(key), *inner) if key.isascii() and key not in self._lists:
                return self._members.get(key), tuple(inner)
        return None, path

    def _walk(self) -> Work[None]:
        cursor = Cursor(self._plain)
        for key in cursor.keys():  # noqa: SIM118
            start = cursor.at
            if key in self._members:
                raise ValueError("a key is repeated")
            if key in (self._api.history_key, _TOOLS) and cursor.peek() == "[":
                self._lists[key] = yield from self._walk_list(key, cursor)
            else:
                cursor.skip_value()
            self._members[key] = start, cursor.at
            yield from self._spend(0 if key in self._lists else cursor.at - start)

    def _walk_list(self, key: str, cursor: Cursor) -> Work[list[_Found]]:
        batches: list[_Found] = []
        count, growing = 0, None
        for _ in cursor.items():
            start = cursor.at
            if growing is None:
                batches.append(growing := self._look_up(key, count, start))
            if growing.known:
                cursor.at, count = growing.end, count + len(growing.extents)
            else:
                cursor.skip_value()
                growing.extents.append((start - growing.start, cursor.at - growing.start))
                count += 1
            if cursor.at - growing.start >= BATCH_BYTES:
                growing = None
            yield from self._spend(cursor.at - start)
        return batches

    def _look_up(self, key: str, first: int, start: int) -> _Found:
        """The batch that starts here. A sample of its bytes finds it, and a digest proves it."""
        sample = self._plain[start : start + BATCH_BYTES : _SAMPLE_STRIDE]
        cache_key = (self._api, key, first, sample)
        if known := self._cache.get(cache_key):
            found = _Found(first, start, known.extents, cache_key, known)
            if self._digest(found) == known.digest:
                return found
        return _Found(first, start, [], cache_key)

    def _read_list(self, key: str, reader: MessageReader | None) -> Work[list[Batch]]:
        batches, tool_names = [], dict[str, str]()
        for found in self._lists[key]:
            batch = found.known
            # A tool's result is named after its call, which may stand in an earlier batch.
            if not (batch and batch.reader == reader and batch.read.tool_names.agree(tool_names)):
                batch = yield from self._read_batch(key, found, reader, tool_names)
            tool_names |= batch.read.tool_names.own
            batches.append(batch)
        return batches

    def _read_batch(
        self, key: str, found: _Found, reader: MessageReader | None, tool_names: dict[str, str]
    ) -> Work[Batch]:
        size = found.end - found.start
        # The outer list stands for the body, so that the limit on depth means the same.
        data = b"".join((b"[[", memoryview(self._plain)[found.start : found.end], b"]]"))
        [items] = parse(data, self._limits)
        yield from self._spend(size)
        read, left = Request(tool_names=ToolNames(tool_names)), FrameContent()
        indexed = dict(enumerate(items, found.first))
        for index, item in indexed.items():
            if reader and type(item) is dict:
                reader(read, item, (key, index))
            yield from self._spend(0)
        read.tool_names.detach()
        yield from self._spend(size)
        left.sweep(indexed, (key,), self._api.request_opaque)
        unclaimed = [(None, item) for item in left.items if type(item) is Text]
        schemas = items if b'"properties"' in data else []
        digest = self._digest(found) if size >= BATCH_BYTES else b""
        batch = Batch(digest, found.extents, reader, read, unclaimed, schemas)
        if digest and batch.footprint() <= self._cache.maxsize:
            self._cache[found.cache_key] = batch
        yield from self._spend(size)
        return batch

    def _digest(self, found: _Found) -> bytes:
        return hashlib.sha256(memoryview(self._plain)[found.start : found.end]).digest()

    def _spend(self, size: int) -> Work[None]:
        if self._time_slice.spend(_ITEM_EFFORT + size // _BYTES_PER_EFFORT):
            yield Stop.PAUSE
