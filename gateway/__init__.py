"""Scoregate: score, redact and block live LLM traffic."""
