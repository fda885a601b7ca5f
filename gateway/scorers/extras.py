"""Packages that come with an extra."""

from collections.abc import Iterable
from importlib.util import find_spec

from gateway.scorers.base import Failure, Named, SlowScorer


def require(extra: str, *modules: str) -> None:
    """Raises `Failure` with the install command if a module is missing. It imports none."""
    for module in modules:
        try:
            found = find_spec(module)
        except ModuleNotFoundError:  # Its parent package.
            found = None
        if found is None:
            raise Failure(f"it needs the {extra} extra: pip install '/path/to/scoregate[{extra}]'")


def missing(scorers: Iterable[Named]) -> str | None:
    """What the first of these scorers, or of their parts, lacks on this machine."""
    for named in (part for whole in scorers for part in whole.with_parts()):
        if isinstance(named.scorer, SlowScorer):
            try:
                named.scorer.check_extras()
            except Failure as error:
                return f"'{named.name}' cannot run here: {error}"
    return None
