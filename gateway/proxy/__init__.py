"""The mitmproxy addon that drives the inspection engine."""
