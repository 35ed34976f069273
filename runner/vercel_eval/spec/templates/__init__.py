"""Checks and renders the `{{ … }}` templates of a spec."""
