"""What a conversation's earlier exchanges mean for this one: values seen, and requests blocked."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic import TypeAdapter

from gateway.core.ids import keyed
from gateway.core.state import Entry, SharedState
from gateway.core.text import normalise
from gateway.scorers.base import ConfiguredScorer

_SECONDS = 7 * 86400
"""How long a value or a blocked text is remembered after it was last seen."""
_VALUES = 1000
"""Values that one exchange adds to the shared state. Any others are new again in its next turn."""
_MASKS = 50

type Mask = tuple[int, int, str]
"""The start, end and category of a stretch to hide."""


class BlockedText(NamedTuple):
    """A text for which a request was blocked."""

    followed_by: int
    """How many texts came after it in that request."""
    masks: Sequence[Mask] = ()
    """What a scorer that does not read history found in it."""


_BLOCKED = TypeAdapter(tuple[int, list[Mask]])


def check_blocked(stored: Entry) -> None:
    """Raise `ValueError` if a stored blocked text could not be read."""
    _BLOCKED.validate_json(stored.value)


@dataclass(slots=True)
class ConversationHistory:
    """Reads and writes one conversation's part of the shared state."""

    state: SharedState = field(default_factory=SharedState)
    hash_key: bytes = b""
    app: str | None = None
    opening: str = ""
    """What the conversation is known by, which is its identity's `opening`."""
    _writes: int = 0
    _verdicts: dict[str, bool] = field(default_factory=dict)

    def is_first_sight(self, configured: ConfiguredScorer, value: str) -> bool:
        """Whether no earlier exchange saw this value. From now on, one has."""
        plain = normalise(value) or value
        key = keyed(self.hash_key, self.app, self.opening, configured.name, plain)
        if key not in self._verdicts:
            seen = self.state.get("seen", key)
            self._verdicts[key] = seen is None
            due = seen is None or seen.expires - time.time() < _SECONDS / 2
            if due and self._writes < _VALUES:
                self._writes += 1
                self.state.put("seen", key, "", _SECONDS)
        return self._verdicts[key]

    def blocked_texts(self) -> dict[str, BlockedText]:
        """The texts for which the conversation's requests were blocked, by `digest`."""
        found = {}
        for entry in self.state.fields("blocked", self._blocked_key()):
            found[entry.field] = BlockedText(*_BLOCKED.validate_json(entry.value))
            if entry.expires - time.time() < _SECONDS / 2:
                self.state.put("blocked", entry.key, entry.value, _SECONDS, entry.field)
        return found

    def note_blocked(self, text: str, blocked: BlockedText) -> None:
        masks = blocked.masks
        if len(masks) > _MASKS:
            masks = [(min(masks)[0], max(end for _, end, _ in masks), masks[0][2])]
        value = json.dumps([blocked.followed_by, masks])
        self.state.put("blocked", self._blocked_key(), value, _SECONDS, self.digest(text))

    def digest(self, text: str) -> str:
        return keyed(self.hash_key, "text", text)

    def _blocked_key(self) -> str:
        return keyed(self.hash_key, self.app, "blocked", self.opening)
