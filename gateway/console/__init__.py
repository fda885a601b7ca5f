"""Stores events from the bus, and serves them."""
