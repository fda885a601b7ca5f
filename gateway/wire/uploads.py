"""Request bodies that are not one JSON object, each as a document that a format can read."""

import re
from collections import Counter
from email.message import Message
from email.parser import BytesHeaderParser
from email.utils import collapse_rfc2231_value
from typing import Any, NamedTuple

from gateway.core.limits import Limits, PastLimit, Unreadable
from gateway.wire.document import Object
from gateway.wire.files import read_file, write_file

_PLAIN_ENCODINGS = ("", "7bit", "8bit", "binary")
_SWITCHES = {"true": True, "false": False}
_HEAD_END = re.compile(rb"(?:\A|\r\n)\r\n")


class _Part(NamedTuple):
    """One part of a form, by its place in the body."""

    name: str
    start: int
    end: int
    is_file: bool
    encoded: bool
    """It has a transfer encoding, which forms do not use."""


class RawUpload:
    """A body that is one file. Its document has the file under `file`."""

    def __init__(self, data: bytes, limits: Limits) -> None:
        self._data, self._limits = data, limits
        self.unread = 0
        """How many binary parts the document leaves out."""

    def document(self) -> Object:
        file = read_file(self._data, self._limits)
        self.unread = int(file is None)
        return {"file": file}

    def write(self, edited: Object) -> bytes:
        return write_file(self._data, edited["file"], self._limits)


class Form:
    """A multipart body. Its document has each field by its name, and all files under `file`."""

    def __init__(self, data: bytes, content_type: str, limits: Limits) -> None:
        self._data, self._limits = data, limits
        try:
            self._parts = _split(data, content_type, limits)
        except (TypeError, ValueError):  # `email` raises these for some `name*=` parameters.
            raise Unreadable("a multipart header has a parameter that cannot be decoded") from None
        self.unread = 0
        """How many binary parts the document leaves out."""

    def document(self) -> Object:
        values = [self._value(part) for part in self._parts]
        self.unread = sum(value is None for value in values)
        fields: dict[str, list[Any]] = {}
        for part, value in zip(self._parts, values, strict=True):
            fields.setdefault(part.name, []).append(value)
        return {name: own[0] if len(own) == 1 else own for name, own in fields.items()}

    def write(self, edited: Object) -> bytes:
        """The body with the changes that were made to its document. All else keeps its bytes."""
        names = Counter(part.name for part in self._parts)
        seen, chunks, position = Counter[str](), list[bytes](), 0
        for part in self._parts:
            value = (
                edited[part.name] if names[part.name] == 1 else edited[part.name][seen[part.name]]
            )
            seen[part.name] += 1
            if value != self._value(part):
                old, new = self._data[part.start : part.end], value if part.is_file else [value]
                chunks += self._data[position : part.start], write_file(old, new, self._limits)
                position = part.end
        return b"".join([*chunks, self._data[position:]])

    def _value(self, part: _Part) -> Any:
        data = self._data[part.start : part.end]
        if part.encoded:
            return None
        if part.is_file:
            return read_file(data, self._limits)
        text = data.decode("utf-8", "surrogateescape")
        return _SWITCHES.get(text.lower(), text) if part.name == "stream" else text


def _split(data: bytes, content_type: str, limits: Limits) -> list[_Part]:
    label = Message()
    label["content-type"] = content_type
    if not (boundary := label.get_boundary()):
        raise Unreadable("its multipart type names no boundary")
    marks = re.compile(rb"--%s(?:(--)|[ \t]*\r\n)" % re.escape(boundary.encode(errors="replace")))
    parts: list[_Part] = []
    start = None
    for mark in marks.finditer(data):
        end = mark.start() - 2
        if mark.start() and data[max(0, end) : end + 2] != b"\r\n":
            # Some servers would split here and others not, so text could hide from this reading.
            raise Unreadable("its multipart boundary stands inside a line")
        if start is not None:
            parts.append(_part(data, start, end, limits))
        elif data[: mark.start()].strip():  # A server that ignores the label would read this.
            raise Unreadable("it has text before its first part")
        if len(parts) > limits.pieces:
            raise PastLimit("its number of parts", limits, "pieces")
        if mark[1]:
            if data[mark.end() :].strip():
                raise Unreadable("it goes on after its last part")
            return parts
        start = mark.end()
    raise Unreadable("its multipart body has no end")


def _part(data: bytes, start: int, end: int, limits: Limits) -> _Part:
    blank = _HEAD_END.search(data[start : min(end + 2, start + limits.head_bytes)])
    if not blank:
        raise Unreadable("a part of it has no end to its headers")
    headers = BytesHeaderParser().parsebytes(data[start : start + blank.end()])
    name = collapse_rfc2231_value(headers.get_param("name", "", "content-disposition"))
    # A part of multipart/related has no name.
    is_file = (
        headers.get_filename() is not None or not name or headers.get_content_maintype() != "text"
    )
    encoding = str(headers.get("content-transfer-encoding", "")).strip().lower()
    first = min(end, start + blank.end())
    # Under its own name, such as `id`, a file could be taken for an opaque field.
    name = "file" if is_file else name
    return _Part(name, first, end, is_file, encoding not in _PLAIN_ENCODINGS)
