"""Packages that come with an extra."""

import json
import shlex
import sys
from collections.abc import Iterable
from importlib.metadata import distribution
from importlib.util import find_spec
from urllib.parse import unquote, urlsplit

from gateway.scorers.base import ConfiguredScorer, Failure


def require(extra: str, *modules: str) -> None:
    """Raises `Failure` with the install command if a module is missing. It imports none."""
    for module in modules:
        try:
            found = find_spec(module)
        except ModuleNotFoundError:  # Its parent package.
            found = None
        if found is None:
            raise Failure(f"it needs the {extra} extra: {install_command(extra)}")


def install_command(extra: str) -> str:
    """The pip command for this Python, from wherever Scoregate was installed (not PyPI)."""
    origin = json.loads(distribution("scoregate").read_text("direct_url.json") or "{}")
    url = urlsplit(origin.get("url", ""))
    local = url.scheme == "file" and "dir_info" in origin
    path = unquote(url.path) if local else "/path/to/scoregate"
    editable = ["-e"] if origin.get("dir_info", {}).get("editable") else []
    return shlex.join([sys.executable, "-m", "pip", "install", *editable, f"{path}[{extra}]"])


def missing(
    scorers: Iterable[ConfiguredScorer], slow: bool = True, fast: bool = True
) -> str | None:
    """What the first of these scorers, or of their parts, lacks on this machine.

    `slow` and `fast` say which kinds run here: workers run the first, and proxies the second.
    """
    for configured in (part for whole in scorers for part in whole.with_parts()):
        try:
            if slow if configured.slow else fast:
                configured.scorer.check_extras()
        except Failure as error:
            return f"'{configured.name}' cannot run here: {error}"
    return None
