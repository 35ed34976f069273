"""Reads a spec's cases, and works out the task that each case has."""
