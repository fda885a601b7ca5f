"""A loaded policy: immutable, and shared by every exchange that began under it."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from gateway.core.limits import Limits
from gateway.core.reply import Channel
from gateway.core.score import Origin
from gateway.core.verdict import Action, Trigger
from gateway.policy.upstreams import Upstreams
from gateway.scorers.base import Setting
from gateway.scorers.registry import Named


@dataclass(frozen=True, slots=True, eq=False)
class Rule:
    name: str
    scorer: Named
    action: Action
    trigger: Trigger
    enforced: bool
    guards: bool
    """It is an enforced `redact` or `block`, so text waits for it."""
    fails_closed: bool
    channels: frozenset[Channel] | None
    tools: tuple[str, ...] | None
    ignore_origins: frozenset[Origin]
    sample: float

    def covers(self, channel: Channel, tool: str | None) -> bool:
        if self.channels is not None and channel not in self.channels:
            return False
        if self.tools is None:
            return True
        if channel not in ("tool_call", "tool_result"):
            return self.channels is not None
        # A tool whose name is unknown might be any of them.
        return tool is None or any(fnmatchcase(tool, pattern) for pattern in self.tools)


@dataclass(frozen=True, slots=True, eq=False)
class Policy:
    name: str
    hash: str
    enforced: bool
    rules: tuple[Rule, ...]
    maskers: tuple[Named, ...]
    """The scorers whose findings are hidden in all that is stored or queued."""
    blocks_with_error: bool
    notice: str
    upstreams: Upstreams
    redis_url: str | None
    setting: Setting
    limits: Limits

    def notice_for(self, event_id: str) -> str:
        if "{id}" in self.notice or not self.notice:
            return self.notice.replace("{id}", event_id)
        return f"{self.notice} (event {event_id})"
