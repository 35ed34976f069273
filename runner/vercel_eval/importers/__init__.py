"""Turns tasks written for other runners into specs."""
