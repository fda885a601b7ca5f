"""One exchange from its request to its event, with no I/O. See docs/internals/architecture.md."""
