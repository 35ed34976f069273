"""Turns Harbor tasks into specs."""
