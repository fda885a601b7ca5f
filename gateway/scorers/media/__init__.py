"""Scorers that turn audio and video into what another scorer reads."""
