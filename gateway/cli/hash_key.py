"""Gives the gateway's hash key to a command that scores text without a gateway."""

import sys

from gateway.policy.policy import Policy
from gateway.runtime.gateway import existing_hash_key
from gateway.runtime.settings import Settings


def load_hash_key(policy: Policy, settings: Settings) -> None:
    """Let the policy's `allow` options match digests, or warn that they cannot."""
    if not (scorers := policy.scorers_with_digests()):
        return
    if key := existing_hash_key(settings):
        policy.use_hash_key(key)
    else:
        print(
            f"Warning: {settings.data_dir} has no hash key, so no digest under 'allow' can match "
            f"in {', '.join(scorers)}. Set SCOREGATE_HASH_KEY to the gateway's key, or "
            "SCOREGATE_DATA_DIR to its data folder.",
            file=sys.stderr,
        )
