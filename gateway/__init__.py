"""Scoregate: score, redact and block live LLM traffic."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gateway.scorers.pii import detected_types
    from gateway.scorers.refusal import register_plugin

__all__ = ["detected_types", "register_plugin"]

# Loaded on first use, since every command imports this package.
_HOMES = {"detected_types": "gateway.scorers.pii", "register_plugin": "gateway.scorers.refusal"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gateway' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
