"""The bound on the sum of all exchanges' buffers in a process."""

_WAITING_SHARE = 4
_OVERHEAD = 32 * 1024


class OverBudget(Exception):
    """There is no room for a request."""


class Budget:
    """Bytes in use by all the exchanges of a process."""

    def __init__(self) -> None:
        self.used = 0
        self.unsent = 0
        """Bytes that have left the engine, and wait for clients that read slowly."""
        self.waiting = 0
        """Bytes of exchanges that wait for a scorer that only logs. These are counted apart, so
        that a scorer that hangs cannot use up the room for traffic."""


class Reservation:
    """One exchange's share of the budget."""

    def __init__(self, budget: Budget, limit: int) -> None:
        self._budget = budget
        self._limit = limit
        self._size = 0
        self._waiting = 0

    def resize(self, size: int) -> bool:
        """Returns False, with nothing changed, if growing to `size` would break the budget."""
        growth = size - self._size
        if growth > 0 and self._budget.used + self._budget.unsent + growth > self._limit:
            return False
        self._budget.used += growth
        self._size = size
        return True

    def reserve_waiting(self) -> bool:
        """Reserve room to wait for a scorer that only logs. Returns False if there is none."""
        if not self._waiting and self._budget.waiting < self._limit // _WAITING_SHARE:
            self._waiting = self._size + _OVERHEAD
            self._budget.waiting += self._waiting
        return bool(self._waiting)

    def release(self) -> None:
        self.resize(0)
        self._budget.waiting -= self._waiting
        self._waiting = 0
