"""Access, routing and redirects: functions from a plain request to a value, for any driver."""
