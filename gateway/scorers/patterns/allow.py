"""The `allow` option: values that a scorer does not report."""

import re
from collections.abc import Iterable, Sequence
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator

from gateway.core.digests import DIGEST_CHARS, HashKey, digest_of
from gateway.core.text import normalise
from gateway.scorers.base import Finding, Scanner
from gateway.scorers.patterns.native import WHOLE, matcher

type Entry = str | dict[str, str]

_DIGEST = re.compile(f"[0-9a-fA-F]{{{DIGEST_CHARS}}}")


def _entry(entry: object) -> Entry:
    match entry:
        case str():
            if not normalise(entry):
                raise ValueError("only letters and digits are compared, and this entry has none")
            return entry
        case {"regex": str(source), **others} if not others:
            matcher(source)
            return {"regex": source}
        case {"digest": str(digest), **others} if not others:
            if not _DIGEST.fullmatch(digest.strip()):
                raise ValueError(
                    f"a digest is {DIGEST_CHARS} hexadecimal digits. Copy all of it from the "
                    "lines that False alarm offers, or from a span of the event"
                )
            return {"digest": digest.strip().lower()}
        case int() | float() | {"digest": int() | float()}:
            raise ValueError("put this value in quotes: read as a number, it may lose digits")
    raise ValueError('expected a value in quotes, or {regex: PATTERN}, or {digest: "DIGEST"}')


# One validator, because a union would report a mistake once per branch, under made-up keys.
Allow = tuple[Annotated[Entry, PlainValidator(_entry), PlainSerializer(lambda entry: entry)], ...]


def digests_in(entries: Iterable[Entry]) -> frozenset[str]:
    return frozenset(e["digest"] for e in entries if isinstance(e, dict) and "digest" in e)


class AllowList:
    """An `allow` option, compiled. Use `value in allow_list`."""

    def __init__(self, entries: Sequence[Entry], hash_key: HashKey) -> None:
        self._literals = {normalise(entry) for entry in entries if isinstance(entry, str)}
        mappings = [entry for entry in entries if isinstance(entry, dict)]
        self._regexes = [matcher(entry["regex"]) for entry in mappings if "regex" in entry]
        self.digests, self._hash_key = digests_in(entries), hash_key

    def has_digest_of(self, value: str) -> bool:
        key = self._hash_key.value
        return bool(self.digests and key) and digest_of(key, value) in self.digests

    def __contains__(self, value: str) -> bool:
        if self._literals and normalise(value) in self._literals:
            return True
        if self.has_digest_of(value):
            return True
        data = value.encode()
        return any(match(WHOLE, data, 0, len(data))[0][0] == 0 for match in self._regexes)


class DigestFilter:
    """Drops another scanner's findings whose text, as it was written, has an allowed digest.

    Scanners look a value up with its disguise taken off, but a span's digest is of what was
    written. The filter keeps only the text that the scanner has not settled.
    """

    def __init__(self, inner: Scanner, allow: AllowList) -> None:
        self._inner, self._allow = inner, allow
        self._unsettled: list[str] = []
        self.settled = 0

    def feed(self, text: str, final: bool) -> Sequence[Finding]:
        self._unsettled.append(text)
        findings, base = self._inner.feed(text, final), self.settled
        self.settled = self._inner.settled
        if not findings and self.settled == base:
            return findings
        held, allowed = "".join(self._unsettled), self._allow.has_digest_of
        self._unsettled = [held[self.settled - base :]]
        return [f for f in findings if not allowed(held[f.start - base : f.end - base])]
