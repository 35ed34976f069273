"""Writes a diff for a terminal, a pull request or a program."""
