"""An alert, and the request that carries it to each kind of destination."""

import base64
import hmac
import html
import json
import re
import secrets
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from pydantic import SecretStr

from gateway.policy.alerts import AlertEntry, Headers, signing_key

_SLACK_SECTION = 3000
"""The most characters that Slack accepts in a section."""
_SLACK_NAMES = 5


@dataclass(frozen=True, slots=True)
class Alert:
    """One notification, before it is formatted for a destination."""

    type: str
    name: str | None
    summary: str
    facts: dict[str, Any]
    id: str = field(default_factory=lambda: f"msg_{secrets.token_hex(12)}")
    time: str = field(default_factory=lambda: datetime.now(UTC).isoformat())


class Destination(NamedTuple):
    """A webhook or a Slack channel that alerts are sent to."""

    kind: Literal["webhook", "slack"]
    url: SecretStr
    secret: SecretStr | None = None
    headers: Headers = ()

    def request(self, alert: Alert) -> tuple[bytes, dict[str, str]]:
        """The body and headers of one attempt."""
        content = _for_slack(alert) if self.kind == "slack" else _for_webhook(alert)
        body = json.dumps(content, separators=(",", ":")).encode()
        headers = {"content-type": "application/json", "user-agent": "Scoregate"}
        headers |= {name: value.get_secret_value() for name, value in self.headers}
        if self.kind == "webhook":
            headers["webhook-id"] = alert.id
        if self.secret:
            now = int(time.time())
            headers["webhook-timestamp"] = str(now)
            headers["webhook-signature"] = signature(self.secret, alert.id, now, body)
        return body, headers


def destinations(entry: AlertEntry) -> list[Destination]:
    url = entry.webhook
    found = [Destination("webhook", url, entry.secret, entry.headers)] if url else []
    return [*found, Destination("slack", entry.slack)] if entry.slack else found


def signature(secret: SecretStr, message_id: str, timestamp: int, body: bytes) -> str:
    """Standard Webhooks' symmetric scheme."""
    signed = f"{message_id}.{timestamp}.".encode() + body
    return "v1," + base64.b64encode(hmac.digest(signing_key(secret), signed, "sha256")).decode()


def in_app(app: str | None) -> str:
    return f" in {app}" if app else ""


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f}s"
    return f"{seconds / 60:.0f}m" if seconds < 7200 else f"{seconds / 3600:.3g}h"


def _for_webhook(alert: Alert) -> dict[str, Any]:
    data = {"name": alert.name, "summary": alert.summary} | alert.facts
    return {"type": alert.type, "timestamp": alert.time, "data": data}


def _for_slack(alert: Alert) -> dict[str, Any]:
    """Slack's payload, in plain text since callers choose the names of models, and ids."""
    state = "Resolved. " if alert.type.endswith(".resolved") else ""
    headline = f"{alert.name or 'Scoregate'}: {state}{alert.summary}"
    lines = [headline]
    if escaped := alert.facts.get("escaped"):
        lines.append(f"Exchanges in which a flagged value got out: {escaped:,}")
    if characters := alert.facts.get("escaped_chars"):
        lines.append(f"Characters that got out past a rule meant to stop them: {characters:,}")
    if pseudonymized := alert.facts.get("pseudonymized"):
        lines.append(f"Exchanges in which the provider got stand-ins: {pseudonymized:,}")
    if events := alert.facts.get("events"):
        lines.append(f"First events: {', '.join(events[:3])}")
    if alert.type == "lockout.started":
        lines.append(f"Last event: {alert.facts['event_id']}")
        lines.append(f"To lift it: scoregate lockouts lift {alert.facts['id']}")
    for key in ("apps", "categories", "digests", "models", "users", "conversations", "trace_ids"):
        if counts := list(alert.facts.get(key, {}).items()):
            listed = ", ".join(f"{name} ({count:,})" for name, count in counts[:_SLACK_NAMES])
            title = key.replace("_", " ").capitalize()
            lines.append(f"{title}: {listed}{', ...' * (len(counts) > _SLACK_NAMES)}")
    text = html.escape("\n".join(lines), quote=False)
    if len(text) > _SLACK_SECTION:
        text = re.sub(r"&\w*$", "", text[:_SLACK_SECTION])
    return {
        "text": html.escape(headline, quote=False),
        "mrkdwn": False,
        "unfurl_links": False,
        "blocks": [
            {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}
        ],
    }
