"""Inflating a body as it arrives, a bounded slice at a time."""

import sys
import zlib
from collections.abc import Callable, Iterator
from typing import Protocol

import brotli

from gateway.core.limits import Limits, PastLimit, Unreadable

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_SLICE = 64 * 1024
_ZSTD_HEADER = 18
"""The most bytes that a frame's header has."""


class _Codec(Protocol):
    """A streaming decompressor. `complete` is true where the compressed data may end."""

    @property
    def complete(self) -> bool: ...

    def inflate(self, data: bytes) -> Iterator[bytes]: ...


class _Gzip:
    """gzip, or deflate with another `window`."""

    def __init__(self, window: int = 16 + zlib.MAX_WBITS) -> None:
        self._window = window
        self._state = zlib.decompressobj(window)

    @property
    def complete(self) -> bool:
        return self._state.eof

    def inflate(self, data: bytes) -> Iterator[bytes]:
        out = b""
        while data or (len(out) == _SLICE and not self._state.eof):
            if self._state.eof:  # Clients read further members, so we must too.
                self._state = zlib.decompressobj(self._window)
            out = self._state.decompress(data, _SLICE)
            data = self._state.unused_data if self._state.eof else self._state.unconsumed_tail
            yield out


class _Deflate:
    """deflate, which servers send both with and without the zlib header."""

    def __init__(self) -> None:
        self._head = b""
        self._inner: _Gzip | None = None

    @property
    def complete(self) -> bool:
        return self._inner is not None and self._inner.complete

    def inflate(self, data: bytes) -> Iterator[bytes]:
        if self._inner is None:
            data = self._head = self._head + data
            if len(data) < 2:
                return
            has_header = data[0] & 0x0F == 8 and int.from_bytes(data[:2]) % 31 == 0
            self._inner = _Gzip(zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)
        yield from self._inner.inflate(data)


class _Brotli:
    """Brotli."""

    def __init__(self) -> None:
        self._state = brotli.Decompressor()

    @property
    def complete(self) -> bool:
        return bool(self._state.is_finished())

    def inflate(self, data: bytes) -> Iterator[bytes]:
        out = self._state.process(data, output_buffer_limit=_SLICE)
        while out:
            yield out
            if self.complete:
                return
            out = self._state.process(b"", output_buffer_limit=_SLICE)


class _Zstd:
    """Zstandard, in one frame or several.

    libzstd has a second decoder, with other checks, for a frame that comes whole with its header.
    Each header is fed a byte at a time, so that how the input is cut cannot choose the decoder.
    """

    def __init__(self) -> None:
        self._state = zstd.ZstdDecompressor()
        self._fed = 0

    @property
    def complete(self) -> bool:
        return self._state.eof

    def inflate(self, data: bytes) -> Iterator[bytes]:
        position = 0
        while position < len(data):
            if self._state.eof:
                self._state, self._fed = zstd.ZstdDecompressor(), 0
            piece = data[position : position + (1 if self._fed < _ZSTD_HEADER else _SLICE)]
            self._fed += len(piece)
            out = self._state.decompress(piece, _SLICE)
            if out or self._state.eof:
                yield out
            while not (self._state.needs_input or self._state.eof):
                yield self._state.decompress(b"", _SLICE)
            position += len(piece) - len(self._state.unused_data)


_CODECS: dict[str, Callable[[], _Codec]] = {
    "gzip": _Gzip,
    "x-gzip": _Gzip,
    "deflate": _Deflate,
    "br": _Brotli,
    "zstd": _Zstd,
}


_NO_ENCODING = ("", "identity", "none", "utf-8", "binary")
"""What servers write for a body that is not compressed."""


class Inflater:
    """Undoes one `Content-Encoding`. With none, bytes pass as they are."""

    def __init__(self, encoding: str, limits: Limits) -> None:
        encoding = encoding.strip().lower()
        self._limits = limits
        self._total = 0
        self._codec: _Codec | None = None
        names = (name.strip() for name in encoding.split(","))
        encoding = ",".join(name for name in names if name not in _NO_ENCODING)
        if encoding in _CODECS:
            self._codec = _CODECS[encoding]()
        elif encoding:
            raise Unreadable("its Content-Encoding is not one of gzip, deflate, br and zstd")
        self.is_idle = self._codec is None
        """The body is not compressed."""

    @property
    def complete(self) -> bool:
        return self._codec is None or self._codec.complete

    def inflate(self, data: bytes) -> Iterator[bytes]:
        if self._codec is None:
            yield data
            return
        try:
            for out in self._codec.inflate(data):
                self._total += len(out)
                if self._total > self._limits.inflated_bytes:
                    raise PastLimit("the inflated body", self._limits, "inflated_bytes")
                yield out
        except (zlib.error, brotli.error, zstd.ZstdError):
            raise Unreadable("its compressed data is corrupt") from None
