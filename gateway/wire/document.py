"""JSON documents: strict reading, ASCII writing, and paths into them."""

import gc
import json
import re
from collections.abc import Callable, Iterator
from typing import Any, Final

from gateway.core.limits import Limits, PastLimit, Unreadable

type Path = tuple[str | int, ...]
type Object = dict[str, Any]

REMOVE: Final = object()
"""Given to `put`, deletes the key."""
BOM = b"\xef\xbb\xbf"
_COUNTED_BYTES = 64 * 1024
"""Up to this size, counting brackets is quicker than walking the document."""
_WHOLE_NUMBER = re.compile(r"(-?[0-9]{1,9})(?:\.0)?")


def _without_duplicates(pairs: list[tuple[str, Any]]) -> Object:
    found = dict(pairs)
    if len(found) != len(pairs):
        # Parsers disagree on which value wins, so the client could read one that we did not.
        raise Unreadable("its JSON repeats a key")
    return found


def _without_conflicts(pairs: list[tuple[str, Any]]) -> Object:
    found = dict(pairs)
    if len(found) == len(pairs) or all(found[key] == value for key, value in pairs):
        return found
    return _without_duplicates(pairs)


_decode = json.JSONDecoder(object_pairs_hook=_without_duplicates).decode
_decode_reply = json.JSONDecoder(object_pairs_hook=_without_conflicts).decode


def parse_reply(data: bytes, limits: Limits) -> Any:
    """A reply may repeat a key if it repeats the value too, since every client reads that alike."""
    return parse(data, limits, _decode_reply)


def parse(data: bytes, limits: Limits, decode: Callable[[str], Any] = _decode) -> Any:
    check_size(data, limits)
    try:
        document = decode(_text(data))
    except RecursionError:
        raise PastLimit("the JSON's nesting", limits, "json_depth") from None
    except ValueError:
        raise Unreadable("its JSON is broken") from None
    depth = limits.json_depth
    is_flat = len(data) < _COUNTED_BYTES and data.count(b"{") + data.count(b"[") <= depth
    if not is_flat and _deeper_than(document, depth):
        raise PastLimit("the JSON's nesting", limits, "json_depth")
    return document


def check_size(data: bytes, limits: Limits) -> None:
    """Raise `PastLimit` if the JSON may hold too many values to be parsed."""
    most = limits.json_values
    if len(data) > most and sum(map(data.count, (b"{", b"[", b","))) > most:
        raise PastLimit("the number of JSON values", limits, "json_values")


def widest_character(data: bytes) -> int:
    """The bytes that Python may need for each character, once this is parsed. One emoji makes 4."""
    if data.isascii() and b"\\u" not in data:
        return 1
    return 4 if any(mark in data for mark in (b"\xf0", b"\\ud8", b"\\uD8")) else 2


def _deeper_than(document: Any, depth: int) -> bool:
    level = [document]
    for _ in range(depth):
        # The children of every list and object, in one call.
        if not (level := gc.get_referents(*level)):
            return False
    return any(type(node) in (dict, list) for node in level)


def parse_again(data: bytes) -> Any:
    """For what `parse` has already accepted."""
    return json.loads(_text(data))


def _text(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape").removeprefix("\ufeff")


def dump(document: Any) -> bytes:
    # ASCII only: a raw U+2028 breaks some SDKs' line readers, and lone surrogates survive.
    return json.dumps(document, separators=(",", ":")).encode()


def put(document: Any, path: Path, value: Any) -> None:
    """Set a value. A path that an earlier edit removed needs none."""
    try:
        for key in path[:-1]:
            document = document[key]
        if value is REMOVE:
            del document[path[-1]]
        else:
            document[path[-1]] = value
    except (LookupError, TypeError):
        pass


def child(node: Any, key: str) -> Object:
    """The object under `key`, or an empty one."""
    found = node.get(key) if type(node) is dict else None
    return found if type(found) is dict else {}


def children(node: Object, at: Path, key: str) -> Iterator[tuple[Object, Path]]:
    """Each object in the list under `key`, with its path."""
    items = node.get(key)
    if type(items) is list:
        for position, item in enumerate(items):
            if type(item) is dict:
                yield item, (*at, key, position)


def string(node: Object, key: str) -> str:
    found = node.get(key)
    return found if type(found) is str else ""


def index(node: Object, key: str, default: int) -> int:
    found = node.get(key)
    if found is None:
        return default
    if type(found) is int:
        return found
    # The SDKs take "0" and 0.0 for 0. Under a guardrail, Bedrock writes integers as floats.
    if type(found) in (str, float) and (spelled := _WHOLE_NUMBER.fullmatch(str(found))):
        node[key] = number = int(spelled[1])  # Or the string would be swept up as text.
        return number
    raise Unreadable("an index in it is not a whole number")


def numbers_only(node: Any) -> Object:
    """A copy of a usage object that cannot carry text."""
    if type(node) is not dict:
        return {}
    return {
        key: numbers_only(value) if type(value) is dict else value
        for key, value in node.items()
        if type(value) in (int, float, dict)
    }
