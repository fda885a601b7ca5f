"""Scoregate: score, redact and block live LLM traffic."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gateway.api import Gate, Scanned, scan, scan_async, score, score_async
    from gateway.core.conversation import Conversation, Turn
    from gateway.core.reply import Piece, Reply
    from gateway.core.score import Score, Span
    from gateway.policy.mistakes import PolicyError
    from gateway.scorers.base import Abstain
    from gateway.scorers.pii import detected_types
    from gateway.scorers.refusal import register_plugin
    from gateway.testing import assert_flags, assert_passes, make_reply

__all__ = [
    "Abstain",
    "Conversation",
    "Gate",
    "Piece",
    "PolicyError",
    "Reply",
    "Scanned",
    "Score",
    "Span",
    "Turn",
    "assert_flags",
    "assert_passes",
    "detected_types",
    "make_reply",
    "register_plugin",
    "scan",
    "scan_async",
    "score",
    "score_async",
]

# Loaded on first use, since every command imports this package.
_HOMES = {
    "api": ("Gate", "Scanned", "scan", "scan_async", "score", "score_async"),
    "core.conversation": ("Conversation", "Turn"),
    "core.reply": ("Piece", "Reply"),
    "core.score": ("Score", "Span"),
    "policy.mistakes": ("PolicyError",),
    "scorers.base": ("Abstain",),
    "scorers.pii": ("detected_types",),
    "scorers.refusal": ("register_plugin",),
    "testing": ("assert_flags", "assert_passes", "make_reply"),
}


def __getattr__(name: str) -> Any:
    if name == "testing":
        return importlib.import_module("gateway.testing")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"gateway.{home}"), name)
    raise AttributeError(f"module 'gateway' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
