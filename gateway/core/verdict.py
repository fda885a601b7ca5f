"""Actions, their order, and the test that makes a rule fire."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

type Action = Literal["pass", "log", "pseudonymize", "redact", "block"]

_STRENGTH: dict[Action, int] = {"pass": 0, "log": 1, "pseudonymize": 2, "redact": 3, "block": 4}


def strongest(actions: Iterable[Action]) -> Action:
    return max(actions, key=_STRENGTH.__getitem__, default="pass")


@dataclass(frozen=True, slots=True)
class Trigger:
    """The part of a rule that travels with a job, so that a late score can still fire it."""

    rule: str
    action: Action
    threshold: float
    categories: tuple[str, ...] | None = None
    enforced: bool = True

    def fires(self, category: str | None, value: float | None) -> bool:
        if value is None or value < self.threshold:
            return False
        return self.categories is None or category in self.categories

    def counted(self, category: str | None, value: float | None) -> float | None:
        """A score's value as this rule sees it: 0 in a category that it does not cover."""
        covered = self.categories is None or category in self.categories
        return value if covered or value is None else 0.0
