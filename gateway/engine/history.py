"""What a conversation's earlier exchanges mean for this one: values seen, and requests blocked."""

import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic import TypeAdapter

from gateway.core.ids import keyed
from gateway.core.state import Entry, SharedState
from gateway.core.text import normalise
from gateway.engine.identity import Identity
from gateway.scorers.base import ConfiguredScorer

_SECONDS = 7 * 86400
"""How long a value or a blocked text is remembered. Seeing it in the second half renews that."""
_VALUES = 1000
"""Values that one exchange adds to the shared state. Any others are new again in its next turn."""
_MASKS = 50
PEERS = 10
"""The most texts that are remembered as having shared a blocked text's verdict."""


class Mask(NamedTuple):
    """A stretch to hide, and the scorer that flagged it."""

    start: int
    end: int
    category: str
    scorer: str
    is_value: bool
    """The scorer gave this very span, so copies of it are flagged too."""


class BlockedText(NamedTuple):
    """A text for which a request was blocked."""

    followed_by: int
    """How many texts came after it in that request."""
    masks: Sequence[Mask] = ()
    """What a scorer that does not read history found in it."""
    peers: Sequence[str] = ()
    """The digests of the texts that shared its verdict. Without them, it may be innocent."""


_BLOCKED = TypeAdapter(BlockedText)


def check_blocked(stored: Entry) -> None:
    """Raise `ValueError` if a stored blocked text could not be read."""
    _BLOCKED.validate_json(stored.value)


@dataclass(slots=True)
class ConversationHistory:
    """Reads and writes one conversation's part of the shared state."""

    state: SharedState = field(default_factory=SharedState)
    hash_key: bytes = b""
    app: str | None = None
    identity: Identity = field(default_factory=Identity)
    _writes: int = 0
    _verdicts: dict[str, bool] = field(default_factory=dict)

    def is_first_sight(self, configured: ConfiguredScorer, value: str) -> bool:
        """Whether no earlier exchange saw this value. From now on, one has."""
        plain = normalise(value) or value
        key = keyed(self.hash_key, self.app, self.identity.opening, configured.name, plain)
        if key not in self._verdicts:
            seen = self.state.get("seen", key)
            self._verdicts[key] = seen is None
            due = seen is None or seen.expires - time.time() < _SECONDS / 2
            if due and self._writes < _VALUES:
                self._writes += 1
                self.state.put("seen", key, "", _SECONDS)
        return self._verdicts[key]

    def blocked_among(self, texts: Iterable[str]) -> dict[int, BlockedText]:
        """Those of a request's texts for which an earlier request was blocked, by place."""
        stored = {entry.field: entry for entry in self.state.fields("blocked", self._blocked_key())}
        digests = [self.digest(text) for text in texts] if stored else []
        found, present = {}, set(digests)
        for place, digest in enumerate(digests):
            entry = stored.get(digest)
            if entry and present.issuperset((blocked := _BLOCKED.validate_json(entry.value)).peers):
                found[place] = blocked
                if entry.expires - time.time() < _SECONDS / 2:
                    self.state.put("blocked", entry.key, entry.value, _SECONDS, entry.field)
        return found

    def note_blocked(self, text: str, blocked: BlockedText) -> None:
        masks = blocked.masks
        if len(masks) > _MASKS:
            end = max(mask.end for mask in masks)
            masks = [min(masks)._replace(end=end, is_value=False)]
        value = json.dumps([blocked.followed_by, masks, blocked.peers[-PEERS:]])
        self.state.put("blocked", self._blocked_key(), value, _SECONDS, self.digest(text))

    def digest(self, text: str) -> str:
        return keyed(self.hash_key, "text", text)

    def _blocked_key(self) -> str:
        return keyed(self.hash_key, self.app, "blocked", self.identity.sender)
