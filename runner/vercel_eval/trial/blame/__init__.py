"""Decides whether a trial that went wrong is the agent's `fail` or the harness's `error`."""
