"""The `secret` category: finds a prompt's guarded values in a piece, and says what to hold."""

from collections.abc import Iterable

from gateway.scorers.base import Finding
from gateway.scorers.prompt_leak.letters import Window

MAX_GAP = 16
"""The most separators between two letters of a secret. It bounds how much text is held."""

_BYTES_PER_PREFIX = 100


def _is_distinctive(secret: str) -> bool:
    """Whether it could not turn up by chance inside a longer word or number."""
    mixed = not secret.isalpha() and not secret.isdigit()
    return len(secret) >= (6 if mixed else 12)


class Secrets:
    """The index of a prompt's guarded values, each given as bare letters."""

    def __init__(self, values: Iterable[str]) -> None:
        self.values = tuple(sorted(values, key=len, reverse=True))
        self.distinctive = frozenset(filter(_is_distinctive, self.values))
        self.openings = _openings(self.values)
        self.distinctive_openings = _openings(self.distinctive)
        self.longest = max(map(len, self.values), default=0)

    @property
    def size(self) -> int:
        """Roughly, in bytes."""
        return 2 * len(self.openings) * (_BYTES_PER_PREFIX + self.longest)


def _openings(values: Iterable[str]) -> frozenset[str]:
    return frozenset(value[:length] for value in values for length in range(1, len(value)))


class SecretMatcher:
    """Reads one piece. The tail gains one letter a step, so shortening it is linear overall."""

    __slots__ = ("_pending", "_secrets", "_tail", "reach", "settled")

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self.reach = secrets.longest + 1
        self.settled = 0
        self._tail = ""
        """The longest ending of the piece's letters that could still grow into a secret."""
        self._pending: Finding | None = None
        """A match that counts only if its word ends there."""

    def advance(self, window: Window, final: bool, findings: list[Finding]) -> None:
        letters, openings = window.letters, self._secrets.openings
        for index in range(window.fresh, len(letters)):
            if self._tail or self._pending or letters[index] in openings:
                self._step(window, index, findings)
        if self._pending and (final or self._pending.end < window.read):
            findings.append(self._pending)
            self._pending = None
        if self._tail and (final or window.read - window.offsets[-1] - 1 > MAX_GAP):
            self._tail = ""
        self.settled = window.offsets[-len(self._tail)] if self._tail else window.read
        if self._pending:
            self.settled = min(self.settled, self._pending.start)

    def _step(self, window: Window, index: int, findings: list[Finding]) -> None:
        if self._pending:
            if window.starts_word(index):
                findings.append(self._pending)
            self._pending = None
        tail, secrets, end = self._tail, self._secrets, index + 1
        if tail and window.offsets[index] - window.offsets[index - 1] - 1 > MAX_GAP:
            tail = ""
        tail += window.letters[index]
        if tail.endswith(secrets.values):
            self._match(window, tail, end, findings)
        while tail and not (
            tail in secrets.distinctive_openings
            or (tail in secrets.openings and window.starts_word(end - len(tail)))
        ):
            tail = tail[1:]
        self._tail = tail

    def _match(self, window: Window, tail: str, end: int, findings: list[Finding]) -> None:
        for value in filter(tail.endswith, self._secrets.values):
            start = end - len(value)
            finding = Finding(window.offsets[start], window.offsets[end - 1] + 1, "secret", 1.0)
            if value in self._secrets.distinctive:
                findings.append(finding)
                return
            if self._pending is None and window.starts_word(start):
                self._pending = finding
