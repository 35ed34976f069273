"""Reads and writes YAML, and keeps the file, line and column of every value."""
