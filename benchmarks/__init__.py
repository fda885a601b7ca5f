"""Measurements. Nothing here is a test, and the figures depend on the machine."""
