"""Parsing and writing JSON that holds very long strings, in steps that do not stall other streams.

`json` takes a document in one call. So each long string is cut out and handled a slice at a time,
and `json` gets the rest, with a random placeholder where the string stood.
"""

import codecs
import json
import re
import secrets
from collections.abc import Callable, Iterable
from json.decoder import scanstring  # type: ignore[attr-defined]
from typing import Any

from gateway.core.work import Stop, Work
from gateway.wire.document import dump

LONG = 128 * 1024
"""The size of a slice, and of the shortest string that is cut out."""

_WHOLE_STRINGS = re.compile(rb'(?:[^"]++|"(?:[^"\\]++|\\.)*+")*+', re.DOTALL)
# This never stops inside an escape, or between the two escapes of a surrogate pair.
_IN_STRING = re.compile(
    rb'(?:[^"\\]++|\\[^u]|\\u(?![dD][89abAB])\w{4}'
    rb"|\\u[dD][89abAB]\w\w(?:\\u[dD][c-fC-F]\w\w|(?=.{6})))*+",
    re.DOTALL,
)


def parse_in_steps(data: bytes, parse: Callable[[bytes], Any]) -> Work[Any]:
    """What `parse` gives for the data."""
    if len(data) <= LONG:
        return parse(data)
    prefix, texts, kept, position = secrets.token_hex(16), list[str](), [], 0
    while position < len(data):
        end = _end_of(_WHOLE_STRINGS, data, position)
        if end > position:
            kept.append(data[position:end])
        elif found := (yield from _read_string(data, position + 1)):
            text, end = found
            if text not in texts:  # A repeated key is allowed if its values are equal.
                texts.append(text)
            kept.append(f'"{prefix}{texts.index(text)}"'.encode())
        else:
            return parse(data)  # It is probably broken, which `parse` will report.
        position = end
        yield Stop.PAUSE
    document = parse(b"".join(kept))
    by_placeholder = {f"{prefix}{number}": text for number, text in enumerate(texts)}
    try:
        return _swap(document, lambda text: by_placeholder.get(text, text)) if texts else document
    except KeyError:  # `parse` has the say on a key that is repeated.
        return parse(data)


def dump_in_steps(document: Any) -> Work[bytes]:
    """What `dump` gives for the document."""
    prefix, texts = secrets.token_hex(16), list[str]()

    def cut_out(text: str) -> str:
        if len(text) < LONG:
            return text
        texts.append(text)
        return f"{prefix}{len(texts) - 1}{prefix}"

    parts = []
    for place, part in enumerate(dump(_swap(document, cut_out)).split(prefix.encode())):
        if place % 2 == 0:
            parts.append(part)
            continue
        text = texts[int(part)]
        for start in range(0, len(text), LONG):
            parts.append(json.dumps(text[start : start + LONG])[1:-1].encode())
            yield Stop.PAUSE
    return b"".join(parts)


def join_in_steps(parts: Iterable[str]) -> Work[str]:
    """Join parts of up to `LONG` characters.

    CPython grows the string in place. `str.join` would touch all of its new memory in one step,
    and for 10 MB of text those page faults can take 100 ms.
    """
    text, paused_at = "", 0
    for part in parts:
        text += part
        if len(text) - paused_at >= LONG:
            paused_at = len(text)
            yield Stop.PAUSE
    return text


def _read_string(data: bytes, position: int) -> Work[tuple[str, int] | None]:
    """The string whose content starts here, and the offset after it. None if it cannot be read."""
    decoder, text = codecs.getincrementaldecoder("utf-8")("surrogateescape"), ""
    while True:
        end = _end_of(_IN_STRING, data, position)
        is_last = data.startswith(b'"', end)
        if end == position and not is_last:
            return None
        try:
            part, _ = scanstring(decoder.decode(data[position:end], is_last) + '"', 0)
        except ValueError:
            return None
        text += part  # As in `join_in_steps`.
        yield Stop.PAUSE
        if is_last:
            return text, end + 1
        position = end


def _end_of(run: re.Pattern[bytes], data: bytes, start: int) -> int:
    found = run.match(data, start, start + LONG)
    return found.end() if found else start


def _swap(node: Any, swap: Callable[[str], str]) -> Any:
    """A copy of the document, with each string and key passed through `swap`.

    Raises `KeyError` if two keys become one, as when only one of them was long with escapes.
    """
    if type(node) is dict:
        swapped = {swap(key): _swap(value, swap) for key, value in node.items()}
        if len(swapped) < len(node):
            raise KeyError("a key is repeated")
        return swapped
    if type(node) is list:
        return [_swap(value, swap) for value in node]
    return swap(node) if type(node) is str else node
