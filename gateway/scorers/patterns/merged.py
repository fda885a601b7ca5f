"""Several scanners of one piece, seen as one."""

from collections.abc import Sequence

from gateway.scorers.base import Finding, Scanner


class MergedScanner:
    __slots__ = ("_scanners", "_waiting", "settled")

    def __init__(self, *scanners: Scanner) -> None:
        self._scanners = scanners
        self._waiting: list[Finding] = []
        self.settled = 0

    def feed(self, text: str, final: bool) -> Sequence[Finding]:
        for scanner in self._scanners:
            self._waiting += scanner.feed(text, final)
        settled = min(scanner.settled for scanner in self._scanners)
        if settled == self.settled:
            return ()
        self.settled = settled
        # Findings wait for the slowest scanner, so that their order is the same for every cut.
        ready = sorted(finding for finding in self._waiting if finding.start < settled)
        self._waiting = [finding for finding in self._waiting if finding.start >= settled]
        return ready
