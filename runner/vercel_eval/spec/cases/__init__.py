"""Reads a spec's cases, and works out the version of the spec that each case has."""
