"""What a process runs around the proxy: settings, logging and the background roles."""
