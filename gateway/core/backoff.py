"""How long to wait before trying something again."""

import math
import random
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

_SECONDS = re.compile(r"[0-9]{1,12}(\.[0-9]+)?")


def backoff(delay: float, longest: float = math.inf, jitter: float = 0) -> Iterator[float]:
    """Delays that double up to `longest`. Each is lengthened by a random share, up to `jitter`."""
    while True:
        yield delay * random.uniform(1, 1 + jitter)
        delay = min(2 * delay, longest)


def retry_after(header: str) -> float:
    """The seconds that a Retry-After header asks for, by number or date. 0 for anything else."""
    if _SECONDS.fullmatch(header.strip()):
        return float(header)
    try:
        when = parsedate_to_datetime(header)
    except (ValueError, OverflowError):
        return 0
    return max(0, (when.replace(tzinfo=when.tzinfo or UTC) - datetime.now(UTC)).total_seconds())
