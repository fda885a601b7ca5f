"""Where a flagged value already stood in the request."""

from gateway.core.conversation import Conversation
from gateway.core.score import Origin
from gateway.core.text import normalise


class Origins:
    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._said: dict[str, str] = {}
        self._known: dict[str, Origin] = {}

    def of(self, value: str) -> Origin:
        value = normalise(value)
        if value not in self._known:
            self._known[value] = self._search(value)
        return self._known[value]

    def _search(self, value: str) -> Origin:
        for role in ("system", "tool", "user"):
            if role not in self._said:  # Most replies have no finding, and never pay for this.
                self._said[role] = normalise(self._conversation.said_by(role))
            if value and value in self._said[role]:
                return role
        return "model"
