"""Reads what a model replied, for bare models and for the relay."""
