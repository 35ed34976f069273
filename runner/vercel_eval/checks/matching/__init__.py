"""Compares a value with what a check expects: matchers, JSON Schema and JSONPath."""
