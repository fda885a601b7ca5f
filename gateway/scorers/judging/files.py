"""The YAML files that users write for judges."""

from importlib.resources.abc import Traversable
from pathlib import PurePath

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML

from gateway.core.text import decode
from gateway.scorers.base import OptionError


def load[M: BaseModel](file: Traversable, model: type[M], option: str) -> M:
    """Read a file as `model`, named after the file by default. Mistakes go to key `option`."""
    try:
        found = YAML(typ="safe", pure=True).load(decode(file.read_bytes()))
    except OSError as error:
        raise OptionError(f"cannot read {file}: {error.strerror}", option) from None
    except UnicodeError:
        raise OptionError(f"{file} is not UTF-8: save it as that", option) from None
    except Exception as error:  # A tag that does not fit its value can raise anything.
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise OptionError(f"{file} is not valid YAML{where}", option) from None
    if not isinstance(found, dict):
        raise OptionError(f"{file} must have the keys {', '.join(model.model_fields)}", option)
    try:
        return model.model_validate({"name": PurePath(file.name).stem, **found})
    except ValidationError as error:
        first = error.errors()[0]
        key, message = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        raise OptionError(f"{file}: {key}: {message}", option) from None
