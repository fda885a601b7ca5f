"""Compares a reply with its own request's system prompt."""

from gateway.scorers.prompt_leak.scorer import PromptLeak

__all__ = ["PromptLeak"]
