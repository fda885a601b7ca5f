"""Scorers that run a model in the worker. Importing them imports none of the heavy packages."""
