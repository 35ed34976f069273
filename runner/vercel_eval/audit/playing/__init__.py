"""Chooses the variants of each case, and plays them. `rounds` is the entry point."""
