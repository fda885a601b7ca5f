"""Fuzz targets for the parsers. Only `__main__` needs atheris.

A target is a module with `check(data)`, which raises on a finding, and `seeds()`. It may have
`WORDS`, a dictionary, and `mutate(data, random)`, which knows its input's structure.
"""

TARGETS = (
    *("framings", "compression", "replies", "requests", "long_bodies", "uploads", "sockets"),
    *("checks", "round_trips", "policies", "patterns", "messages"),
)
