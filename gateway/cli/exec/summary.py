"""What the gateway saw of one command."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from gateway.proxy.counts import TrafficCounts

_SHOWN = 8
_REASONS = (
    "The program made no LLM call, or failed before it did.",
    "Its HTTP client ignores HTTPS_PROXY, as aiohttp and node-fetch do by default. "
    "Point its base URL at `scoregate run`.",
    "Its provider is not an upstream. Add the host under `upstreams` in the policy.",
)


def summary(tally: TrafficCounts | None, facts: Mapping[str, Any], where: str) -> str:
    if tally is None:
        return f"scoregate: no summary, since {where} stopped before the command did."
    total = sum(tally.outcomes.values())
    if total:
        calls = f"{total} LLM call{'' if total == 1 else 's'}"
        outcomes = ", ".join(f"{number} {name}" for name, number in tally.outcomes.items())
        lines = [f"scoregate: {calls}: {outcomes}."]
    else:
        lines = ["scoregate: saw no LLM traffic. Likely reasons:"]
        lines += [f"  - {reason}" for reason in _REASONS]
    for label, counts in (
        ("Upstreams", tally.upstreams),
        ("Rules", tally.rules),
        ("Problems", tally.problems),
        ("Not read", tally.unread_hosts),
    ):
        if counts:
            shown = [f"{name} ({number})" for name, number in Counter(counts).most_common(_SHOWN)]
            more = [f"{len(counts) - _SHOWN} more"] if len(counts) > _SHOWN else []
            lines.append(f"  {label:<10} {', '.join(shown + more)}")
    mode = "enforce" if facts["enforced"] else "shadow"
    lines.append(f"  {'Policy':<10} {facts['policy']}, in {mode} mode; {where}")
    return "\n".join(lines)
