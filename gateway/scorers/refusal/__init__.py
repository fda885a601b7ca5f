"""Tells whether a model declined to do what it was asked."""

from gateway.scorers.refusal.scorer import Refusal

__all__ = ["Refusal"]
