"""Bytes to pieces and back: compression, framing, and one module per API format."""
