"""Runs slow scorers on jobs from the bus."""
