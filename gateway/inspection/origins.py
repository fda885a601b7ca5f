"""Where a flagged value already stood in the request."""

from collections import defaultdict

from gateway.core.conversation import Conversation, Turn
from gateway.core.score import Origin
from gateway.core.text import normalise


class Origins:
    def __init__(self, conversation: Conversation) -> None:
        self._unread = list(conversation.turns)
        self._said: defaultdict[str, str] = defaultdict(str)
        self._known: dict[str, Origin] = {}

    @property
    def size(self) -> int:
        return sum(map(len, self._said.values()))

    def add(self, turn: Turn) -> None:
        self._unread.append(turn)

    def of(self, value: str) -> Origin:
        if self._unread:  # Most exchanges have no finding, and never pay for this.
            fresh = Conversation(tuple(self._unread))
            for role in ("system", "tool", "user"):
                self._said[role] += normalise(fresh.said_by(role))
            self._unread, self._known = [], {}
        value = normalise(value)
        if value not in self._known:
            self._known[value] = self._search(value)
        return self._known[value]

    def _search(self, value: str) -> Origin:
        for role in ("system", "tool", "user"):
            if value and value in self._said[role]:
                return role
        return "model"
