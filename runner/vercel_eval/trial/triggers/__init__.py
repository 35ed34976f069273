"""Applies a spec's `triggers` to the agent's calls."""
