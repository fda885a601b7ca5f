"""Recognising a value that a reply was given back, when the app sends it again with no cue.

A client that summarises or trims its history drops the text that gave the value away, and keeps
the value. The shared state holds only keyed digests: one of the value, and one of its *anchor*, the
longest word in it, by which a text is searched.
"""

import hashlib
import json
import re
import time
from collections.abc import Iterator

from gateway.core.ids import keyed
from gateway.core.state import Entry, SharedState
from gateway.core.work import Stop, Work
from gateway.engine.pseudonyms import Pseudonym
from gateway.scorers.base import Finding

_WORD = re.compile(r"[A-Za-z0-9]+|[^\x00-\x7f]")
_LAST_WORD = re.compile(r"[A-Za-z0-9]{0,64}\Z")
_FIRST_WORD = re.compile(r"[A-Za-z0-9]{0,64}")
_BREAK = re.compile(r"[^A-Za-z0-9]|\Z")
_SLICE = 32 * 1024
_WRITES = 10_000
"""The most entries that one exchange writes. A value takes two."""


class RestoredValues:
    """The values that have been restored for one user, conversation or app."""

    def __init__(self, state: SharedState, hash_key: bytes, owner: str, seconds: float) -> None:
        self._state, self._seconds = state, seconds
        self._key = keyed(hash_key, "restored", owner).encode()
        self._writes = 0

    @property
    def is_full(self) -> bool:
        """Whether this exchange has had more to write than it may."""
        return self._writes > _WRITES

    def add(
        self, spelling: str, left: str, right: str, pseudonym: Pseudonym, ordinary: bool
    ) -> None:
        """Note a value as it was written, between its `edges`.

        An `ordinary` one could be a plain word, so it is looked for only in a model's own turns.
        """
        end = len(left) + len(spelling)
        words = _WORD.finditer(left + spelling + right)
        inside = [word for word in words if word.end() > len(left) and word.start() < end]
        if anchor := max(inside, key=lambda word: len(word[0]), default=None):
            found_by = json.dumps([pseudonym.scorer, pseudonym.category, pseudonym.score, ordinary])
            place = f"{anchor.start() - len(left)} {len(spelling)}"
            self._put(self._digest(f"={spelling}"), found_by, "")
            self._put(self._digest(anchor[0]), "", place)

    def find(self, text: str, by_model: bool) -> Work[list[tuple[str, Finding]]]:
        """The values in a text, each with the name of the scorer that first flagged it."""
        found: list[tuple[str, Finding]] = []
        start = 0 if self._state.changes["restored"] else len(text)
        while start < len(text):
            if start:
                yield Stop.PAUSE
            edge = _BREAK.search(text, min(len(text), start + _SLICE))
            end = edge.start() if edge else len(text)
            found += self._find(text, start, end, by_model)
            start = end
        return found

    def _find(
        self, text: str, start: int, end: int, by_model: bool
    ) -> Iterator[tuple[str, Finding]]:
        anchors = {
            word: places
            for word in set(_WORD.findall(text, start, end))
            if (places := self._state.fields("restored", self._digest(word)))
        }
        for word in _WORD.finditer(text, start, end) if anchors else ():
            for place in anchors.get(word[0], ()):
                offset, length = map(int, place.field.split())
                first = word.start() - offset
                value = text[first : first + length] if first >= 0 else ""
                if known := self._state.get("restored", self._digest(f"={value}")):
                    scorer, category, score, ordinary = json.loads(known.value)
                    if by_model or not ordinary:
                        yield scorer, Finding(first, first + len(value), category, score)

    def _put(self, key: str, value: str, field: str) -> None:
        renew_at = time.time() + self._seconds / 2
        stored = self._state.fields("restored", key)
        fresh = any(entry.field == field and entry.expires > renew_at for entry in stored)
        self._writes += not fresh
        if not (fresh or self.is_full):
            self._state.put("restored", key, value, self._seconds, field)

    def _digest(self, text: str) -> str:
        """Several times quicker than `keyed`, since every new word of a request needs one."""
        data = text.encode("utf-8", "surrogatepass")
        return hashlib.blake2b(data, key=self._key, digest_size=12).hexdigest()


def edges(before: str, after: str) -> tuple[str, str]:
    """The letters and digits that touch a value on each side."""
    left, right = _LAST_WORD.search(before[-64:]), _FIRST_WORD.match(after)
    return left[0] if left else "", right[0] if right else ""


def check_restored(stored: Entry) -> None:
    """Raise `ValueError` if a stored entry could not be read."""
    if stored.field:
        _, _ = map(int, stored.field.split())
        return
    match json.loads(stored.value):
        case [str(), str(), int() | float(), bool()]:
            return
    raise ValueError("not a scorer, a category and a score")
