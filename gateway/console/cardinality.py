"""Bounds the number and the length of names that clients choose, such as models'."""

from collections.abc import Iterable

OTHER = "other"
MAX_LENGTH = 100


def short(name: str) -> str:
    """Cut a name short, and replace its unprintable characters."""
    name = name[:MAX_LENGTH]
    return name if name.isprintable() else "".join(c if c.isprintable() else "?" for c in name)


class BoundedNames(dict[str | None, str]):
    """Maps each of the first `limit` names looked up to itself, and later ones to `OTHER`."""

    def __init__(self, limit: int) -> None:
        super().__init__({None: ""})
        self._room = limit

    def admit(self, names: Iterable[str]) -> None:
        """Add the operator's own names, which do not count against the limit."""
        self.update({name: short(name) for name in names})

    def __missing__(self, name: str) -> str:
        if not self._room:
            return OTHER
        self._room -= 1
        self[name] = short(name)
        return self[name]
