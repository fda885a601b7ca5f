"""`scoregate scorers`"""

import inspect
import json
import shutil
import textwrap
from argparse import Namespace
from dataclasses import asdict, dataclass, field
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from gateway.policy.mistakes import suggest
from gateway.runtime.settings import StartError
from gateway.scorers import registry
from gateway.scorers.base import SlowScorer, TextScorer
from gateway.scorers.own.code import CodeError
from gateway.scorers.own.function import is_async
from gateway.scorers.own.installed import Installed


@dataclass(frozen=True, slots=True)
class Option:
    """One option of a scorer type."""

    name: str
    required: bool
    default: Any
    description: str = ""


@dataclass(slots=True)
class Listing:
    """One scorer type, as it is shown."""

    type: str
    kind: str
    purpose: str
    options: list[Option] = field(default_factory=list)
    package: str | None = None
    """The distribution that adds the type, or None for a built-in one."""
    error: str | None = None


def main(arguments: Namespace) -> int:
    names = registry.type_names()
    if arguments.type and arguments.type not in names:
        raise StartError(f"there is no type '{arguments.type}'. {suggest(arguments.type, names)}")
    listings = [_listing(name) for name in ([arguments.type] if arguments.type else names)]
    if arguments.json:
        print(json.dumps([asdict(listing) for listing in listings]))
        return 0
    for listing in listings:
        _show(listing, in_full=bool(arguments.type))
    if not arguments.type:
        print("`scoregate scorers TYPE` explains a type's options.")
    return 0


def _listing(name: str) -> Listing:
    cls = registry.scorer_class(name)
    listing = Listing(name, cls.kind, _first_paragraph(cls.__doc__), _options(cls.options))
    if issubclass(cls, Installed):
        if package := cls.entry.dist:
            listing.package = f"{package.name} {package.version}"
        try:
            _add_installed(listing, cls.load()[0])
        except CodeError as error:
            listing.kind, listing.purpose, listing.error = "broken", "", str(error)
    return listing


def _add_installed(listing: Listing, target: Any) -> None:
    call = getattr(target, "score", target)
    if not callable(call):
        raise CodeError("it is not a function, and has no `score(reply)`")
    listing.kind = SlowScorer.kind if is_async(call) else TextScorer.kind
    listing.purpose = _first_paragraph(target.__doc__)
    is_class = inspect.isclass(target)
    try:
        parameters = list(inspect.signature(target if is_class else call).parameters.values())
    except ValueError:
        return
    listing.options[:0] = [
        Option(p.name, p.default is p.empty, None if p.default is p.empty else _plain(p.default))
        for p in parameters[0 if is_class else 1 :]
        if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
    ]


def _first_paragraph(docstring: str | None) -> str:
    return " ".join((docstring or "").strip().partition("\n\n")[0].split())


def _options(model: type[BaseModel]) -> list[Option]:
    options = [
        Option(
            info.alias or name,
            info.is_required(),
            None if info.is_required() else _plain(info.get_default(call_default_factory=True)),
            _first_paragraph(info.description),
        )
        for name, info in model.model_fields.items()
    ]
    return sorted(options, key=lambda option: not option.required)


def _plain(value: Any) -> Any:
    return to_jsonable_python(value, fallback=repr)


def _show(listing: Listing, in_full: bool) -> None:
    origin = f", from {listing.package}" if listing.package else ""
    print(f"{listing.type} ({listing.kind}{origin})")
    _wrapped(listing.error or listing.purpose, 2)
    if in_full:
        for option in listing.options:
            print(f"\n  {_brief(option)}")
            _wrapped(option.description, 4)
    else:
        _wrapped("Options: " + (", ".join(map(_brief, listing.options)) or "none"), 2)
        print()


def _brief(option: Option) -> str:
    if option.required:
        return f"{option.name} (required)"
    if option.default in (None, [], {}, ""):
        return option.name
    return f"{option.name}={json.dumps(option.default, separators=(',', ':'))}"


def _wrapped(text: str, indent: int) -> None:
    width = max(shutil.get_terminal_size().columns - indent, 40)
    for line in textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False):
        print(" " * indent + line)
