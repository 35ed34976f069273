"""Serves the tools of a spec's `mocks`, in the runner's own process."""
