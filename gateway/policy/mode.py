"""What a policy really enforces, once each rule's and lockout's own `mode` is counted."""

from typing import NamedTuple, Self

from gateway.policy.policy import Policy


class Enforcement(NamedTuple):
    """The names of the rules and lockouts that can change traffic, by whether they do.

    Rules that only log are in neither list, since their mode makes no difference to traffic.
    """

    enforced: tuple[str, ...]
    shadow: tuple[str, ...]

    @classmethod
    def of(cls, policy: Policy) -> Self:
        acts = [(rule.name, rule.enforced) for rule in policy.rules if rule.action != "log"]
        for place, entry in enumerate(policy.lockouts):
            # Firings of rules in shadow mode lock nobody out.
            counted = any(rule.enforced and entry.counts(rule.name) for rule in policy.rules)
            acts.append((f"lockouts[{place}]", entry.mode == "enforce" and counted))
        return cls(
            tuple(name for name, enforced in acts if enforced),
            tuple(name for name, enforced in acts if not enforced),
        )


def exceptions_to_mode(policy: Policy) -> str | None:
    """In words, what does not follow the policy's own `mode`, if anything."""
    enforcement = Enforcement.of(policy)
    if policy.enforced and enforcement.shadow:
        return f"in shadow mode: {', '.join(enforcement.shadow)}"
    if not policy.enforced and enforcement.enforced:
        return f"enforced: {', '.join(enforcement.enforced)}"
    return None
