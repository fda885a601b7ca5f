"""Five-level scales: those that ship with the package, and the user's YAML files."""

from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError, field_validator
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

LOWEST, HIGHEST = 1, 5

type Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class ScaleError(ValueError):
    """The message is for the policy's author."""


class Scale(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    version: Literal[1] = 1
    name: Text
    question: Text
    levels: dict[int, Text]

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
    try:
        found = YAML(typ="safe", pure=True).load(file.read_text(encoding="utf-8"))
    except FileNotFoundError:
        raise ScaleError(
            f"there is no scale {name!r}: use {', '.join(sorted(shipped()))}, or the path of a "
            f"YAML file (looked for {file})"
        ) from None
    except OSError as error:
        raise ScaleError(f"cannot read {file}: {error.strerror}") from None
    except (YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise ScaleError(f"{file} is not valid YAML{where}") from None
    if not isinstance(found, dict):
        raise ScaleError(f"{file} must have the keys 'question' and 'levels'")
    try:
        return Scale.model_validate({"name": Path(name).stem, **found})
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise ScaleError(f"{file}: {key}: {first['msg'].removeprefix('Value error, ')}") from None
