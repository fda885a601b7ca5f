"""Five-level scales: those that ship with the package, and the user's YAML files."""

from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, field_validator

from gateway.scorers.base import OptionError
from gateway.scorers.judging.files import load
from gateway.scorers.judging.scorer import Text

LOWEST, HIGHEST = 1, 5


class Scale(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    version: Literal[1] = 1
    name: Text
    question: Text
    levels: dict[int, Text]
    needs_raw: bool = False
    """It looks for what masking removes."""

    @field_validator("levels")
    @classmethod
    def _all_levels(cls, levels: dict[int, str]) -> dict[int, str]:
        if sorted(levels) != list(range(LOWEST, HIGHEST + 1)):
            raise ValueError(f"describe exactly the levels {LOWEST} to {HIGHEST}")
        return dict(sorted(levels.items()))


def shipped() -> dict[str, Traversable]:
    folder = resources.files("gateway.scorers.judging") / "scales"
    return {file.name.removesuffix(".yaml"): file for file in folder.iterdir()}


def load_scale(name: str, folder: Path) -> Scale:
    """`name` is a shipped scale, or else a path from `folder`."""
    file = shipped().get(name) or folder / name
    if not file.is_file():
        raise OptionError(
            f"there is no scale {name!r}: use {', '.join(sorted(shipped()))}, or the path of a "
            f"YAML file (looked for {file})",
            "scale",
        )
    return load(file, Scale, "scale")
