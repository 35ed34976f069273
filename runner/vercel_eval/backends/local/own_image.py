"""Lets a sandbox in bubblewrap change what its image installed, for itself alone."""

import tempfile
from functools import cache
from pathlib import Path

from vercel_eval.backends.local import bubblewrap
from vercel_eval.backends.local.folders import copy_tree, remove_tree
from vercel_eval.backends.local.state import LocalSandbox, Method

_CHANGES = "image"
_OVERLAY_WORK = "image-work"


@cache
def method(sandboxes: Path) -> Method:
    """An overlay needs bubblewrap 0.11, Linux 5.11 and a suitable file system at `sandboxes`."""
    trial = Path(tempfile.mkdtemp(prefix=".overlay-", dir=sandboxes.parent))
    try:
        (trial / "lower").mkdir()
        prepare(trial, trial / "lower", "overlay")
        problem = bubblewrap.try_launch(_overlay(trial, str(trial / "lower")))
    finally:
        remove_tree(trial)
    return "copy" if problem else "overlay"


def prepare(files: Path, prefix: Path, by: Method) -> None:
    if by == "copy":
        copy_tree(prefix, files / _CHANGES)
    else:
        (files / _CHANGES).mkdir()
        (files / _OVERLAY_WORK).mkdir()


def mounts(files: Path, state: LocalSandbox) -> list[str]:
    """bubblewrap's arguments for the image of the sandbox whose files are in `files`."""
    prefix = state.image.prefix
    if not prefix:
        return []
    if state.private_prefix == "overlay":
        return _overlay(files, prefix)
    if state.private_prefix == "copy":
        return ["--bind", str(files / _CHANGES), bubblewrap.PREFIX]
    return ["--bind" if state.builder else "--ro-bind", prefix, bubblewrap.PREFIX]


def _overlay(files: Path, prefix: str) -> list[str]:
    layers = [str(files / _CHANGES), str(files / _OVERLAY_WORK)]
    return ["--overlay-src", prefix, "--overlay", *layers, bubblewrap.PREFIX]
