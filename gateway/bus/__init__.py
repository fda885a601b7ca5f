"""Carries events, jobs and reports between roles, at least once. The only importer of redis."""
