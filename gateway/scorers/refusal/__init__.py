"""Tells whether a model declined to do what it was asked."""

from gateway.scorers.refusal.plugins import register_plugin, unregister_plugin
from gateway.scorers.refusal.scorer import Refusal

__all__ = ["Refusal", "register_plugin", "unregister_plugin"]
