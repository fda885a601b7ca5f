"""Mistakes in a policy, worded for the person who has to fix them.

A message never quotes a value that came from a variable: that is where credentials live.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAliasType, get_args

from pydantic import BaseModel, ValidationError
from rapidfuzz import fuzz, process, utils

type Key = tuple[str | int, ...]

_EXPECTED = {
    "dict_type": "should be a mapping of keys to values",
    "model_type": "should be a mapping of keys to values",
    "list_type": "should be a list, such as [a, b]",
    "tuple_type": "should be a list, such as [a, b]",
    "too_short": "should not be empty; leave the key out instead",
    "string_type": "should be text; put it in quotes",
    "float_parsing": "should be a number, such as 0.5",
}


@dataclass(frozen=True, slots=True)
class Mistake:
    """One thing wrong in a policy, at the path of its key."""

    key: Key
    message: str
    line: int | None = None
    """Set only for broken YAML. Otherwise the loader looks the line up from `key`."""


class Mistakes(Exception):
    """Carries mistakes up to the loader, which words them as a `PolicyError`."""

    def __init__(self, found: Iterable[Mistake]) -> None:
        self.found = list(found)


class PolicyError(ValueError):
    """Every mistake in a file, a line each."""


def key_text(key: Key) -> str:
    return "".join(f"[{part}]" if type(part) is int else f".{part}" for part in key).lstrip(".")


def suggest(given: Any, known: Iterable[str]) -> str:
    choices = sorted(known)
    if not choices:
        return "There are none to choose from."
    close = process.extractOne(
        str(given), choices, scorer=fuzz.WRatio, processor=utils.default_process, score_cutoff=70
    )
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(choices)}."


def translate(error: ValidationError, model: type[BaseModel], at: Key = ()) -> Iterator[Mistake]:
    details = error.errors(include_url=False)
    misspelt = {detail["loc"][:-1] for detail in details if detail["type"] == "extra_forbidden"}
    for detail in details:
        key, kind = detail["loc"], detail["type"]
        if kind == "extra_forbidden":
            message = f"unknown key. {suggest(key[-1], _keys_at(model, key[:-1]))}"
            if ":" in str(key[-1]):
                message = "unknown key. Put a space after the colon."
        elif kind == "missing":
            if key[:-1] in misspelt:  # Most likely the same mistake, which is reported already.
                continue
            message = f"is missing. Add a '{key[-1]}' key."
        elif kind == "literal_error":
            allowed = re.findall(r"'([^']*)'", detail["ctx"]["expected"])
            message = f"is not a known value. {suggest(detail['input'], allowed)}"
        elif key[-1:] == ("[key]",):
            key, message = key[:-1], "a name may have only letters, digits, '_', '.' and '-'."
        else:
            text = re.sub(r"^(Value error, |Input )", "", detail["msg"])
            message = _EXPECTED.get(kind, text)
            message += "" if message.endswith((".", "?")) else "."
        yield Mistake((*at, *key), message)


def _keys_at(model: type[BaseModel], key: Key) -> Iterable[str]:
    for part in key:
        if part in model.model_fields:
            model = next(_models_in(model.model_fields[str(part)].annotation), model)
    return [field.alias or name for name, field in model.model_fields.items()]


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, TypeAliasType):
        annotation = annotation.__value__
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
