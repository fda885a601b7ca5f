"""Who may use the console."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Access:
    token: str = field(repr=False)
    read_token: str | None = field(default=None, repr=False)
    hosts: tuple[str, ...] = ()
    """Names by which browsers reach it, besides localhost and IP addresses."""
