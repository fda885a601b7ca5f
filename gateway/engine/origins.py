"""Where a flagged value already stood in the request."""

from gateway.core.conversation import Conversation, Role
from gateway.core.score import Origin
from gateway.core.text import normalise

_ROLES: tuple[Origin, ...] = ("system", "tool", "user")


class Origins:
    """Looks values up in the request's turns, which are normalised when first needed."""

    def __init__(self, conversation: Conversation) -> None:
        self.size = 0
        self._conversation: Conversation | None = conversation
        self._unread: list[tuple[Role, str]] = []
        self._said: dict[str, str] = dict.fromkeys(_ROLES, "")
        self._known: dict[str, Origin] = {}

    def add(self, role: Role, text: str) -> None:
        self._unread.append((role, text))

    def of(self, value: str) -> Origin:
        if self._conversation or self._unread:  # Most exchanges have no finding to pay this for.
            self._catch_up()
        value = normalise(value)
        if value not in self._known:
            self._known[value] = self._search(value)
        return self._known[value]

    def _catch_up(self) -> None:
        turns = self._conversation.turns if self._conversation else ()
        unread = [*((turn.role, turn.text) for turn in turns), *self._unread]
        for role in _ROLES:
            self._said[role] += "".join([normalise(text) for own, text in unread if own == role])
        self.size = sum(map(len, self._said.values()))
        self._conversation, self._unread, self._known = None, [], {}

    def _search(self, value: str) -> Origin:
        return next((role for role in _ROLES if value and value in self._said[role]), "model")
