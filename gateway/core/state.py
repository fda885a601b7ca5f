"""A process's copy of the state that all processes share.

Reads and writes go to memory, so they never wait. `gateway.bus` sends each write to the backend,
and merges in those of other processes. Keys are keyed digests. A flagged value is stored only in
the vault, encrypted.
"""

import threading
import time
from collections import OrderedDict, deque
from typing import Literal, NamedTuple

type Table = Literal[
    "seen",
    "blocked",
    "chains",
    "strikes",
    "lockouts",
    "proxies",
    "vault",
    "handles",
    "restored",
    "consoles",
]

SIZES: dict[Table, int] = {
    "seen": 100_000,  # Values that have fired a rule in a conversation.
    "blocked": 20_000,  # Texts for which a request was blocked.
    "chains": 50_000,  # The conversation that a stored response belongs to.
    "strikes": 50_000,  # Firings that count towards a lockout.
    "lockouts": 20_000,
    "proxies": 1_000,  # The fingerprint of each proxy's hash key.
    "consoles": 1_000,  # The store that each console uses.
    "vault": 100_000,  # Parts of the encrypted values whose stand-ins a provider holds.
    "handles": 50_000,  # Which of those values a provider's id opens.
    "restored": 100_000,  # Digests of the values that replies were given back.
}
"""The fields that each table keeps in all. Past that, the key written longest ago goes."""
FIELDS = 100
"""The fields that one key keeps. Past that, the oldest goes."""
UNSENT = 20_000
"""The writes that wait for the backend. Past that, the oldest is known to this process alone."""


class Entry(NamedTuple):
    """One write. Of two to the same field, the later `written` wins. Times are Unix seconds."""

    table: Table
    key: str
    field: str
    value: str
    written: float
    expires: float


class SharedState:
    """Tables of keys, each with one or more fields that expire. Any thread may use it."""

    def __init__(self) -> None:
        self.unsent: deque[Entry] = deque(maxlen=UNSENT)
        self.changes = dict.fromkeys(SIZES, 0)
        """How often each table has been written, so that a reader can tell when to look again."""
        self._tables: dict[Table, OrderedDict[str, tuple[Entry, ...]]]
        self._tables = {table: OrderedDict() for table in SIZES}
        self._sizes = dict.fromkeys(SIZES, 0)
        self._lock = threading.Lock()

    def get(self, table: Table, key: str) -> Entry | None:
        """The newest field of a key."""
        entries = self.fields(table, key)
        return entries[-1] if entries else None

    def fields(self, table: Table, key: str) -> list[Entry]:
        """The fields of a key that have not expired, oldest first."""
        entries = self._tables[table].get(key, ())
        return [entry for entry in entries if entry.expires > time.time()]

    def entries(self, table: Table) -> list[Entry]:
        with self._lock:
            keys = list(self._tables[table])
        return [entry for key in keys for entry in self.fields(table, key)]

    def put(self, table: Table, key: str, value: str, seconds: float, field: str = "") -> None:
        now = time.time()
        # A write has to win over the one that it replaces, even if another clock is ahead.
        written = max(
            [now, *(e.written + 1e-6 for e in self.fields(table, key) if e.field == field)]
        )
        self.merge(entry := Entry(table, key, field, value, written, now + seconds))
        self.unsent.append(entry)

    def merge(self, entry: Entry) -> bool:
        """Take a write from any process. Returns False if it changes nothing."""
        with self._lock:
            table, known = self._tables[entry.table], self.fields(entry.table, entry.key)
            newer = any(e.field == entry.field and e.written >= entry.written for e in known)
            if newer or entry.expires <= time.time():
                return False
            others = [e for e in known if e.field != entry.field]
            kept = tuple(sorted([*others, entry], key=lambda e: e.written)[-FIELDS:])
            self._sizes[entry.table] += len(kept) - len(table.get(entry.key, ()))
            table[entry.key] = kept
            self.changes[entry.table] += 1
            table.move_to_end(entry.key)
            while self._sizes[entry.table] > SIZES[entry.table]:
                self._sizes[entry.table] -= len(table.popitem(last=False)[1])
            return True
