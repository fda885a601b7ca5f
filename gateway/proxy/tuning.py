"""Quicker stand-ins for parts of mitmproxy that every request runs, for a process of our own.

A request looks its headers up some forty times, and mitmproxy lowers every name each time.
"""

from typing import Any

from mitmproxy import http

_MISSING: Any = object()


def install() -> None:
    # It checks the types of what mitmproxy's own parser has just made.
    http.MessageData.__post_init__ = _nothing  # type: ignore[method-assign]
    for method in (get_all, get, pop, __getitem__, __contains__):
        setattr(http.Headers, method.__name__, method)


def _nothing(self: object) -> None:
    pass


def get_all(self: Any, name: str | bytes) -> list[str]:
    fields, index = self.__dict__.get("_index", (None, None))
    if fields is not self.fields:  # Any change makes a new tuple.
        index = {}
        for key, value in self.fields:
            index.setdefault(key.lower(), []).append(value)
        self._index = self.fields, index
    key = name if isinstance(name, bytes) else name.encode("utf-8", "surrogateescape")
    if values := index.get(key.lower()):
        return [value.decode("utf-8", "surrogateescape") for value in values]
    return []


def get(self: Any, name: str | bytes, default: Any = None) -> Any:
    return ", ".join(values) if (values := get_all(self, name)) else default


def pop(self: Any, name: str | bytes, default: Any = _MISSING) -> Any:
    if values := get_all(self, name):
        del self[name]
        return ", ".join(values)
    if default is _MISSING:
        raise KeyError(name)
    return default


def __getitem__(self: Any, name: str | bytes) -> str:
    if values := get_all(self, name):
        return ", ".join(values)
    raise KeyError(name)


def __contains__(self: Any, name: str | bytes) -> bool:
    return bool(get_all(self, name))
