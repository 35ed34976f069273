"""Raises and tests this process's limit of open files."""

import resource
import socket
from contextlib import ExitStack

_CEILING_IF_UNLIMITED = 2**20  # the search below needs a finite upper end


def raise_open_file_limit() -> None:
    """Raise the soft limit as far as the system allows."""
    granted, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if granted == resource.RLIM_INFINITY:
        return
    ceiling = _CEILING_IF_UNLIMITED if hard == resource.RLIM_INFINITY else hard
    # macOS has a maximum of its own below the hard limit, which is found by binary search.
    wanted = ceiling
    while granted < ceiling:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            granted = wanted
        except (ValueError, OSError):
            ceiling = wanted - 1
        wanted = (granted + ceiling + 1) // 2


def require_spare_descriptors(count: int) -> None:
    """Raise OSError unless `count` more descriptors can be opened."""
    with ExitStack() as opened:
        for _ in range(count):
            opened.enter_context(socket.socket(socket.AF_UNIX))
