"""Mutating JSON as a tree. Changing bytes at random seldom gets past the parser."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

import gateway.wire

JSON_WORDS = [
    *(b"null", b"true", b"1e999", b"-1", b"NaN", b"[]", b"{}", b'""', b'":"', b'","', b"\\\\"),
    *(b'\\"', b"\\n", b"\\u0040", b"\\ud83d", b"\\ude00", b"\xef\xbb\xbf", b"\xff", b"\r", b"\n"),
]
_TEXTS = [
    *("", " ", "jane.doe@fastmail.com", "jane.doe@fa", "stmail.com ", "4111 1111 1111 1111"),
    *("\ud83d", "\ude00", "é", "\u200b", "\x00", '"', "\\", "\\u00", '{"a": "', '"}', "\n\n"),
    *("![a](data:image/png;base64,AAAA)", "![", "data:audio/wav;base64,AA", "<think>", "AAAA"),
]
_ODD: list[Any] = [None, True, False, 0, 1, 2, -1, 1.5, 10**30, float("inf")]
_ODD += [[], {}, [None], [[]], [{}]]


@cache
def _vocabulary() -> list[str]:
    """The keys and type names that the formats look for."""
    files = Path(gateway.wire.__file__).parent.rglob("*.py")
    return sorted({word for file in files for word in re.findall(r'"([\w.-]+)"', file.read_text())})


def _places(node: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from _places(node[key])


def mutate_document(text: bytes, donor: bytes, random: Random) -> bytes:
    """One change, which may graft on a part of `donor`. What is not JSON stays as it is."""
    with suppress(ValueError, IndexError, RecursionError):
        document = json.loads(text)
        node, key = random.choice(list(_places(document)))
        other, other_key = random.choice(list(_places(json.loads(donor))))
        word, sample, old = random.choice(_vocabulary()), random.choice(_TEXTS), node[key]
        value = random.choice([random.choice(_ODD), sample, word, other[other_key]])
        match random.randrange(7):
            case 0:
                del node[key]
            case 1 | 2 if isinstance(node, dict):
                node[random.choice([word, str(other_key)])] = value
            case 1 | 2:
                node.insert(key, random.choice([value, old]))
            case 3:
                node[key] = random.choice([[old], {word: old}])
            case 4 if isinstance(old, str):
                node[key] = random.choice([old + sample, sample + old])
            case _:
                node[key] = value
        return json.dumps(document, ensure_ascii=random.random() < 0.8).encode()
    return text


def mutate_lines(data: bytes, donors: list[bytes], random: Random) -> bytes:
    """For a line of settings followed by one JSON document to a line."""
    head, *lines = data.split(b"\n")
    if not lines:
        return random.choice(donors)
    at = random.randrange(len(lines))
    donor = random.choice(random.choice([data, *random.sample(donors, 2)]).split(b"\n")[1:])
    match random.randrange(12):
        case 0:
            del lines[at]
        case 1:
            lines.insert(at, random.choice(lines))
        case 2:
            lines.insert(at, donor)
        case 3:
            head = head[:1] + bytes([random.randrange(32, 256)])
        case 4 | 5 | 6:  # A run of like events is what a template reads.
            lines[at : at + 1] = [mutate_document(lines[at], donor, random)] * 3
        case _:
            lines[at] = mutate_document(lines[at], donor, random)
    return b"\n".join([head, *lines])
