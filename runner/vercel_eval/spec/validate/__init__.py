"""Finds what is wrong with a spec: against the schema, and between its parts."""
