"""The `allow` option: values that a scorer does not report."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator

from gateway.core.text import normalise
from gateway.scorers.patterns.native import WHOLE, matcher

type Entry = str | dict[str, str]


def _entry(entry: object) -> Entry:
    match entry:
        case str():
            if not normalise(entry):
                raise ValueError("only letters and digits are compared, and this entry has none")
            return entry
        case {"regex": str(source), **others} if not others:
            matcher(source)
            return {"regex": source}
        case int() | float():
            raise ValueError("put this value in quotes: read as a number, it may lose digits")
    raise ValueError("expected a value in quotes, or {regex: PATTERN}")


# One validator, because a union would report a mistake once per branch, under made-up keys.
Allow = tuple[Annotated[Entry, PlainValidator(_entry), PlainSerializer(lambda entry: entry)], ...]


class AllowList:
    """An `allow` option, compiled. Use `value in allow_list`."""

    def __init__(self, entries: Sequence[Entry] = ()) -> None:
        self._literals = {normalise(entry) for entry in entries if isinstance(entry, str)}
        self._regexes = [matcher(entry["regex"]) for entry in entries if isinstance(entry, dict)]

    def __contains__(self, value: str) -> bool:
        if self._literals and normalise(value) in self._literals:
            return True
        data = value.encode()
        return any(match(WHOLE, data, 0, len(data))[0][0] == 0 for match in self._regexes)
