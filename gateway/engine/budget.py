"""The bound on the sum of all exchanges' buffers in a process."""

_ASIDE_SHARE = 4
_OVERHEAD = 32 * 1024


class OverBudget(Exception):
    pass


class Budget:
    def __init__(self) -> None:
        self.used = 0
        self.unsent = 0
        """What has left the engine, and waits for clients that read slowly."""
        self.aside = 0
        """Exchanges kept for scorers that only log. One that hangs must not use up the rest."""


class Reservation:
    """One exchange's share."""

    def __init__(self, budget: Budget, limit: int) -> None:
        self._budget = budget
        self._limit = limit
        self._size = 0
        self._aside = 0

    def resize(self, size: int) -> bool:
        """False, with nothing changed, if growing to `size` would break the budget."""
        growth = size - self._size
        if growth > 0 and self._budget.used + self._budget.unsent + growth > self._limit:
            return False
        self._budget.used += growth
        self._size = size
        return True

    def set_aside(self) -> bool:
        """Take as much again from the share for log-only scorers, if that has room."""
        if not self._aside and self._budget.aside < self._limit // _ASIDE_SHARE:
            self._aside = self._size + _OVERHEAD
            self._budget.aside += self._aside
        return bool(self._aside)

    def release(self) -> None:
        self.resize(0)
        self._budget.aside -= self._aside
        self._aside = 0
