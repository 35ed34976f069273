"""The HTML report: its data, and the markup, style and scripts that draw it."""
