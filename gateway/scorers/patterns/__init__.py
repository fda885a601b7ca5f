"""The incremental pattern engine behind `pii`, `secrets` and `regex`."""
