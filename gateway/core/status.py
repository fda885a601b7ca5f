"""What each process tells the console about itself."""

from dataclasses import dataclass, field

from gateway.core.verdict import Trigger

HEARTBEAT = 10.0
"""Seconds between statuses when nothing changes."""
REDIS_PROBLEMS = ("unavailable", "scripts_disabled", "eviction")


@dataclass(frozen=True, slots=True, kw_only=True)
class Status:
    """One process's health, and its counts since it started."""

    process: str
    """The host, the process id, and a suffix that differs at each start."""
    time: float
    roles: tuple[str, ...] = ()
    policy: str = ""
    """The hash of the policy in force."""
    policy_error: str | None = None
    """Why the policy file, as it is now, is not in force."""
    unloaded_policy: str | None = None
    """A policy file that was written after the start, and that a restart would load."""
    enforced: tuple[str, ...] | None = None
    """The rules and lockouts that change traffic. An older version's process does not say."""
    shadow: tuple[str, ...] = ()
    """The rules and lockouts that would change traffic, were they not in shadow mode."""
    reloads: int = 0
    failed_reloads: int = 0
    dropped: dict[str, int] = field(default_factory=dict)
    """Events and jobs that were given up, by reason."""
    unread_hosts: dict[str, int] = field(default_factory=dict)
    refused: dict[str, int] = field(default_factory=dict)
    """Requests that were turned away with no event, by error code."""
    open_exchanges: int = 0
    buffered_bytes: int = 0
    spooling: bool = False
    """Whether Redis is away, so that messages wait in the bus file."""
    redis_problems: dict[str, str] = field(default_factory=dict)
    """A sentence for each of `REDIS_PROBLEMS` that this process has found."""
    key_fingerprint: str | None = None
    """A digest that tells a proxy's hash key from another, and does not reveal it."""
    key_mismatch: bool = False
    """Whether this proxy has heard of one with another hash key."""
    damaged_files: tuple[str, ...] = ()
    """The names of the damaged files that lie set aside in this process's data folder."""
    stopped: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class RuleSummary:
    """The settings of one rule, as the console shows them."""

    trigger: Trigger
    scorer: str
    slow: bool = False
    sample: float = 1
    version: str = ""
    """A digest of the settings that decide the rule's scores. Older records have none."""


@dataclass(frozen=True, slots=True, kw_only=True)
class PolicyRecord:
    """A policy, as kept to explain past decisions."""

    hash: str
    name: str
    enforced: bool
    text: str
    """The policy's YAML, with its variables unexpanded and its credentials masked."""
    rules: tuple[RuleSummary, ...] = ()
