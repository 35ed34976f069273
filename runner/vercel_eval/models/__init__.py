"""Calls model providers, for the `model` agent, the relay, simulated users and judges."""
