"""The user's own code as a scorer: loading it, running it apart, and checking what it returns."""
