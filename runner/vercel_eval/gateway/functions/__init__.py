"""Serves the functions of a Python file as tools."""
