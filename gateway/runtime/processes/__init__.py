"""`--workers`: several proxy processes on one port, under a parent with the other roles."""
