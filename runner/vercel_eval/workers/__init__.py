"""Runs slow checks and mocks in worker processes, within limits on time and memory."""
