"""A loaded policy: immutable, and shared by every exchange that began under it."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from gateway.core.event import Recording
from gateway.core.limits import Limits
from gateway.core.reply import Channel
from gateway.core.score import Origin
from gateway.core.verdict import Action, Trigger
from gateway.policy.alerts import AlertEntry
from gateway.policy.lockouts import LockoutEntry
from gateway.policy.otlp import OtlpSettings
from gateway.policy.schema import Retention
from gateway.policy.upstreams import Upstreams
from gateway.scorers.base import BuildContext, ConfiguredScorer


def token_digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()


@dataclass(frozen=True, slots=True, eq=False)
class Rule:
    """A compiled rule: its scorer, the traffic that it covers, and its action when it fires."""

    name: str
    scorer: ConfiguredScorer
    action: Action
    trigger: Trigger
    enforced: bool
    guards: bool
    """The rule is enforced and does more than log, so text is held until it has been scored."""
    fails_closed: bool
    """The rule blocks text that could not be scored."""
    channels: frozenset[Channel] | None
    tools: tuple[str, ...] | None
    ignore_origins: frozenset[Origin]
    sample: float
    on_request: bool
    on_reply: bool
    apps: frozenset[str] | None
    except_apps: frozenset[str]
    models: tuple[str, ...] | None
    wait: float | None
    """Seconds for which text is held for a slow scorer."""

    @property
    def edits(self) -> bool:
        """Whether the rule's action replaces the spans that fire it."""
        return self.action in ("pseudonymize", "redact")

    @property
    def holds_whole_text(self) -> bool:
        """Whether the rule guards with a scorer whose verdict comes only when the text ends."""
        return self.guards and not self.scorer.span

    @property
    def redacts_by_turn(self) -> bool:
        """Whether the rule edits requests by a scorer of whole texts, history included."""
        return self.on_request and self.edits and not self.scorer.span

    def takes_app(self, app: str | None) -> bool:
        return (self.apps is None or app in self.apps) and app not in self.except_apps

    def takes_model(self, model: str | None) -> bool:
        """Whether the rule applies to a model. A request that names none might reach any."""
        if self.models is None or model is None:
            return True
        return any(fnmatchcase(model.lower(), pattern.lower()) for pattern in self.models)

    def covers(self, channel: Channel, tool: str | None) -> bool:
        """Whether the rule reads a piece on this channel, from this tool if it has one."""
        if self.channels is not None and channel not in self.channels:
            return False
        if self.tools is None:
            return True
        if channel not in ("tool_call", "tool_result"):
            return self.channels is not None
        # A tool whose name is unknown might be any of them.
        return tool is None or any(fnmatchcase(tool, pattern) for pattern in self.tools)


@dataclass(frozen=True, slots=True, weakref_slot=True, eq=False)
class Policy:
    """The rules, built scorers and settings of one policy file."""

    name: str
    hash: str
    enforced: bool
    rules: tuple[Rule, ...]
    scorers: Mapping[str, ConfiguredScorer]
    maskers: tuple[ConfiguredScorer, ...]
    """The scorers whose findings are masked in everything that is stored or queued."""
    blocks_with_error: bool
    notice: str
    upstreams: Upstreams
    redis_url: str | None
    store_url: str | None
    context: BuildContext
    limits: Limits
    apps: Mapping[bytes, str]
    """App names by the digest of each token, so that a look-up's time says nothing of the token."""
    tunnel_hosts: tuple[str, ...]
    record: Recording
    retention: Retention
    alerts: tuple[AlertEntry, ...]
    otlp: OtlpSettings | None
    lockouts: tuple[LockoutEntry, ...]
    text: str = field(default="", repr=False)
    """The policy file as it was written. It can hold credentials."""

    def use_hash_key(self, hash_key: bytes) -> None:
        """Give the scorers the key under which the digests in their `allow` options were made."""
        self.context.hash_key.value = hash_key

    def scorers_with_digests(self) -> list[str]:
        """The names of the scorers that need the hash key."""
        return [name for name, own in self.scorers.items() if own.scorer.allowed_digests]

    def app_for(self, token: str) -> str | None:
        return self.apps.get(token_digest(token))

    def rules_for(self, app: str | None) -> list[Rule]:
        return [rule for rule in self.rules if rule.takes_app(app)]

    @property
    def wording(self) -> str:
        """The longest part of the notice that is the same every time."""
        return max(self.notice.split("{id}"), key=len).strip()

    def has_marked(self, text: str) -> bool:
        """Whether `text` could be a reply that the gateway blocked or redacted."""
        return bool(self.wording and self.wording in text) or "[REDACTED:" in text

    def notice_for(self, event_id: str) -> str:
        if "{id}" in self.notice or not self.notice:
            return self.notice.replace("{id}", event_id)
        return f"{self.notice} (event {event_id})"
