"""Tools for authors and reviewers."""
