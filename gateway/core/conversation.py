"""What the app sent, reduced to who said what."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

type Role = Literal["system", "user", "assistant", "tool"]


@dataclass(frozen=True, slots=True)
class Turn:
    """Consecutive messages of one role, joined."""

    role: Role
    text: str


@dataclass(frozen=True)
class Conversation:
    """The turns of a request, in order."""

    turns: tuple[Turn, ...] = ()
    hidden_prompt: str | None = None
    """Why the system prompt may be missing from `turns`, such as being stored at the provider."""

    @cached_property
    def system(self) -> str:
        """Every system and developer message."""
        return self.said_by("system")

    @property
    def last_user(self) -> str:
        return next((turn.text for turn in reversed(self.turns) if turn.role == "user"), "")

    def said_by(self, role: Role) -> str:
        return "\n".join(turn.text for turn in self.turns if turn.role == role)
