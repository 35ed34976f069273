"""Writes what `check` found, for a terminal or a pull request."""
