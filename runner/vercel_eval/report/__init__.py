"""Renders records for a terminal, and as HTML, Markdown, CSV and JUnit XML."""
