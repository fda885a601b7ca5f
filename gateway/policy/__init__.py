"""The policy file: its schema, its loading, and the rules it compiles to."""
