"""Names that callers choose, kept few and short."""

from collections.abc import Iterable

OTHER = "other"
MAX_LENGTH = 100


def short(name: str) -> str:
    """On one line, and fit to encode."""
    name = name[:MAX_LENGTH]
    return name if name.isprintable() else "".join(c if c.isprintable() else "?" for c in name)


class Capped(dict[str | None, str]):
    """Gives back each of the first `limit` names that it is asked for, and `OTHER` after that."""

    def __init__(self, limit: int) -> None:
        super().__init__({None: ""})
        self._room = limit

    def admit(self, names: Iterable[str]) -> None:
        """The operator's own names, which take up no room."""
        self.update({name: short(name) for name in names})

    def __missing__(self, name: str) -> str:
        if not self._room:
            return OTHER
        self._room -= 1
        self[name] = short(name)
        return self[name]
