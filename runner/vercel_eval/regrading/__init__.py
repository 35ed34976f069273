"""The `regrade` command: scores a finished run again from its records."""
