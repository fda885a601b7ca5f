"""Packages that come with an extra."""

from importlib.util import find_spec

from gateway.scorers.base import Failure


def require(extra: str, *modules: str) -> None:
    """Raises `Failure` with the install command if a module is missing. It imports none."""
    for module in modules:
        try:
            found = find_spec(module)
        except ModuleNotFoundError:  # Its parent package.
            found = None
        if found is None:
            raise Failure(f"it needs the {extra} extra: pip install '/path/to/scoregate[{extra}]'")
