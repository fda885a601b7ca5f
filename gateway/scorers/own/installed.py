"""Scorer types that other packages add. None is imported until a policy names it."""

import sys
from dataclasses import replace
from functools import lru_cache
from importlib.metadata import EntryPoint, distributions
from typing import Any, ClassVar

from pydantic import ConfigDict

from gateway.scorers.base import BuildContext, OptionError, Scorer
from gateway.scorers.own.code import Code, CodeError, load
from gateway.scorers.own.scorer import OwnOptions, Python, isolated

GROUP = "scoregate.scorers"


class InstalledOptions(OwnOptions):
    """Every other key is one of the scorer's arguments."""

    model_config = ConfigDict(extra="allow")


class Installed(Scorer):
    """A type that a package adds. Each entry point gets a subclass."""

    options = InstalledOptions
    kind = Python.kind
    entry: ClassVar[EntryPoint]

    @classmethod
    def load(cls) -> tuple[Any, Code]:
        """Import the entry point's object. Raises `CodeError`."""
        target, code = load(cls.entry.value.partition("[")[0].replace(" ", ""))
        return target, replace(code, version=cls.entry.dist.version if cls.entry.dist else "")

    @classmethod
    def create(cls, options: InstalledOptions, context: BuildContext) -> Scorer:
        try:
            return isolated(*cls.load(), options.model_extra or {}, options.timeout)
        except CodeError as error:
            raise OptionError(f"{cls.entry.name}: {error}", "type") from None


def installed_types() -> dict[str, type[Installed]]:
    return _types_on(tuple(sys.path))


@lru_cache(maxsize=1)
def _types_on(path: tuple[str, ...]) -> dict[str, type[Installed]]:
    found: dict[str, type[Installed]] = {}
    for distribution in distributions(path=list(path)):
        try:
            entries = distribution.entry_points.select(group=GROUP)
        except (TypeError, ValueError):
            continue  # One package's broken metadata should not hide the others' scorers.
        for entry in entries:
            found.setdefault(entry.name, type("Installed", (Installed,), {"entry": entry}))
    return found
