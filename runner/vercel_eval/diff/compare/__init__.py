"""Compares two versions of one spec, and says what each edit means. `specs` is the entry point."""
