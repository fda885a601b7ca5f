"""What the LLM judges share."""
