"""Turns titles into parts of a URL."""

import re

from anyascii import anyascii


def slug(title, limit=60):
    """The words of `title` in lower-case ASCII, with hyphens, in at most `limit` characters."""
    words = re.findall("[a-z0-9]+", anyascii(title).lower())
    return "-".join(words)[:limit]
