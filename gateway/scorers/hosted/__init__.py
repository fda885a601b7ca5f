"""Classifiers that vendors host."""
