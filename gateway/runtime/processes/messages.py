"""Messages between a parent and its proxy processes.

The parent also sends each reloaded `PolicyText`. A child also sends each `Status`, and the
`StartError` that kept it from starting.
"""

from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from gateway.runtime.policy_file import PolicyText
from gateway.runtime.settings import Settings


@dataclass(frozen=True, slots=True)
class ChildConfig:
    """All that a process starts from, so that a replacement is the same as its siblings."""

    settings: Settings
    policy: PolicyText = field(repr=False)
    hash_key: bytes = field(repr=False)
    trust: tuple[Path, Path]
    """The roots for clients, and those for upstreams."""
    sockets: tuple[int, ...]
    load_table: int
    """The descriptor of the `LoadTable`, in which this process has the row `index`."""
    index: int


class Control(Enum):
    """A child says `READY`. Its parent says `DRAIN` to let exchanges finish, or `STOP` not to."""

    READY = auto()
    DRAIN = auto()
    STOP = auto()
