"""Keeps the files that an agent changes."""
