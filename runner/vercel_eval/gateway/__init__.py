"""Stands between an agent and its tools: filters what is offered, and records every call."""
