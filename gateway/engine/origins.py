"""Where a flagged value already stood in the request."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial

from gateway.core.conversation import Role, Turn
from gateway.core.score import Origin
from gateway.core.text import normalise
from gateway.core.work import Stop, TimeSlice, Work, run_to_end

_PART_CHARS = 1024
_ROLES: tuple[Origin, ...] = ("system", "tool", "user")
_GRAM, _STRIDE = 6, 3
_BUCKETS = 1 << 16
_PLAIN_SEARCHES = 32
_FEW_PLACES = 4
_INDEX_STEP, _LARGEST_STEP = 64, 32 * 1024


class _GramIndex:
    """Substring search in a text that grows, at a cost that does not grow with the text.

    The first searches simply read the text. Each later one also indexes a part of it, which takes
    about as long, so an exchange with few findings never pays for an index.
    """

    def __init__(self, text: bytearray, gram: int, stride: int) -> None:
        self._text, self._gram, self._stride = text, gram, stride
        self._places: defaultdict[int, array[int]] = defaultdict(partial(array, "I"))
        self._indexed = self._searches = 0

    @property
    def unindexed(self) -> int:
        return len(self._text) - self._indexed

    def __contains__(self, value: bytes) -> bool:
        text = self._text
        self._searches += 1
        if self._searches > _PLAIN_SEARCHES:
            self._index(min(self.unindexed // _INDEX_STEP + _INDEX_STEP, _LARGEST_STEP))
        # Every `stride`th gram is indexed, so each alignment is tried, by a rare gram.
        for shift in range(self._stride if self._indexed else 0):
            at, places = self._rare_gram(value, shift)
            if any(place >= at and text.startswith(value, place - at) for place in places):
                return True
        return text.find(value, max(0, self._indexed - len(value))) >= 0

    def _rare_gram(self, value: bytes, shift: int) -> tuple[int, Sequence[int]]:
        """The offset and places of the value's first gram that is rare, or else of its rarest."""
        grams = []
        for at in range(shift, len(value) - self._gram + 1, self._stride):
            places = self._places.get(hash(value[at : at + self._gram]) % _BUCKETS, ())
            if len(places) <= _FEW_PLACES:
                return at, places
            grams.append((at, places))
        return min(grams, key=lambda pair: len(pair[1]))

    def _index(self, size: int) -> None:
        base, gram = self._indexed, self._gram
        part = bytes(self._text[base : base + size + gram])
        starts = range(0, len(part) - gram + 1, self._stride)
        for at in starts:
            self._places[hash(part[at : at + gram]) % _BUCKETS].append(base + at)
        self._indexed += len(starts) * self._stride


class Origins:
    """Looks values up in the request's turns, which are normalised when first needed."""

    def __init__(self, turns: Iterable[Turn] = ()) -> None:
        self.effort = 0
        """What the last lookup cost, in a `TimeSlice`'s units."""
        self._unread: list[tuple[Role, str]] = [(turn.role, turn.text) for turn in turns]
        self._said: dict[str, bytearray] = {role: bytearray() for role in _ROLES}
        self._indexes: dict[tuple[Origin, int, int], _GramIndex] = {}
        self._known: dict[bytes, Origin] = {}

    def add(self, role: Role, text: str) -> None:
        self._unread.append((role, text))

    def catch_up(self) -> Work[None]:
        """Normalise what has been added, in slices. Otherwise the next lookup does it in one."""
        time_slice, unread, self._unread = TimeSlice(), self._unread, []
        for role, text in unread:
            start = 0
            while role in self._said and start < len(text):
                # Nothing combines across a space. A short part is often ASCII, which is quick.
                end = text.find(" ", start + _PART_CHARS) + 1 or len(text)
                self._said[role] += normalise(text[start:end]).encode()
                self._known = {}
                if time_slice.spend((end - start) // 4):
                    yield Stop.PAUSE
                start = end

    def of(self, value: str) -> Origin:
        if self._unread:
            run_to_end(self.catch_up())
        self.effort = 0
        if (plain := normalise(value).encode()) not in self._known:
            roles = (role for role in _ROLES if plain and self._has(role, plain))
            self._known[plain] = next(roles, "model")
        return self._known[plain]

    def _has(self, role: Origin, value: bytes) -> bool:
        if not self._said[role]:
            return False
        gram, stride = (_GRAM, _STRIDE) if len(value) >= _GRAM + _STRIDE - 1 else (len(value), 1)
        if (key := (role, gram, stride)) not in self._indexes:
            self._indexes[key] = _GramIndex(self._said[role], gram, stride)
        self.effort += self._indexes[key].unindexed // 64
        return value in self._indexes[key]
