"""Calls model providers."""
