"""The bound on the sum of all exchanges' buffers in a process."""


class OverBudget(Exception):
    pass


class Budget:
    def __init__(self) -> None:
        self.used = 0


class Claim:
    """One exchange's share."""

    def __init__(self, budget: Budget, limit: int) -> None:
        self._budget = budget
        self._limit = limit
        self._size = 0

    def resize(self, size: int) -> bool:
        """False, with nothing changed, if growing to `size` would break the budget."""
        growth = size - self._size
        if growth > 0 and self._budget.used + growth > self._limit:
            return False
        self._budget.used += growth
        self._size = size
        return True
