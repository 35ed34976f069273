"""Builds the bubblewrap command line that isolates a local sandbox.

A sandbox gets its own mounts, pids and network, and sees none of the user's files. It may change
what its image installed, but the changes go to an overlay or a copy, and never to the cached image.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from vercel_eval.backends.local.folders import copy_tree, remove_tree
from vercel_eval.backends.local.state import LocalSandbox, WritableImageMethod
from vercel_eval.paths import cache_dir, write_atomically
from vercel_eval.text import digest

WORKSPACE = "/workspace"
HOME = "/home/user"
PREFIX = "/opt/image"

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
_HOST_FOLDERS = ("/etc/alternatives", "/etc/ssl/certs", "/etc/pki/tls/certs", "/etc/pki/ca-trust")
_HOST_ETC = ("ld.so.cache", "ssl/openssl.cnf", "os-release")
# Programs run commands in the user's shell, which is Bash in the other backends' images.
_SHELL = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
_GENERATED_ETC = {
    "passwd": (
        "root:x:0:0::/:/bin/sh\n"
        f"user:x:1000:1000::{HOME}:{_SHELL}\n"
        "nobody:x:65534:65534::/:/bin/false\n"
    ),
    "group": "root:x:0:\nuser:x:1000:\nnogroup:x:65534:\n",
    "hosts": "127.0.0.1 localhost sandbox\n::1 ip6-localhost\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
}
_KERNEL_MOUNTS = ("--dev", "/dev", "--proc", "/proc")
_NAMESPACES = ("--unshare-all", "--unshare-user")
_UNPRIVILEGED = ("--uid", "1000", "--gid", "1000", "--cap-drop", "ALL")
# Folders beside the workspace, for what a sandbox changes in its image.
_IMAGE_CHANGES = "image"
_OVERLAY_WORK = "image-work"


def _read_only(path: str) -> list[str]:
    return ["--ro-bind", path, path]


@cache
def _system_mounts() -> list[str]:
    arguments = []
    for path in _SYSTEM:
        if not os.path.exists(path):
            continue
        if os.path.islink(path):
            arguments += ["--symlink", os.readlink(path), path]
        else:
            arguments += _read_only(path)
    return arguments


@cache
def _program() -> str | None:
    return shutil.which("bwrap")


@cache
def why_unavailable() -> str | None:
    """Return why bubblewrap does not work here, or None if it does."""
    if not _program():
        return "bubblewrap is not installed"
    return try_launch([])


def try_launch(mounts: list[str]) -> str | None:
    """Start an empty sandbox with `mounts`, and return what went wrong, if anything did."""
    options = [*_NAMESPACES, *_UNPRIVILEGED, *_system_mounts(), *mounts, *_KERNEL_MOUNTS]
    launch = [str(_program()), *options, "/bin/sh", "-c", ":"]
    done = subprocess.run(launch, capture_output=True, text=True)
    if done.returncode:
        return f"bubblewrap does not work here: {done.stderr.strip()}"
    return None


def _cached_folder(files: dict[str, bytes]) -> Path:
    """Return a folder in the cache that holds exactly `files`."""
    # It is named by its content and never replaced, because bubblewrap fails if another run swaps
    # a folder while it is being mounted.
    folder = cache_dir() / f"etc-{digest(repr(files))[:12]}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            staging = Path(scratch, "etc")
            for name, content in files.items():
                write_atomically(staging / name, content)
            with suppress(OSError):  # Another run has made the folder in the meantime.
                staging.rename(folder)
    return folder


@cache
def _etc_mounts() -> list[str]:
    files = {name: text.encode() for name, text in _GENERATED_ETC.items()}
    for name in _HOST_ETC:
        path = Path("/etc", name)
        if os.access(path, os.R_OK):
            files[name] = path.read_bytes()
    # The files are links into one mounted folder, because each mount slows every sandbox's start.
    arguments = ["--ro-bind", str(_cached_folder(files)), "/etc/.files"]
    for name in files:
        arguments += ["--symlink", f"/etc/.files/{name}", f"/etc/{name}"]
    for folder in _HOST_FOLDERS:
        if os.path.exists(folder):
            arguments += _read_only(folder)
    return arguments


def command(
    root: Path,
    *,
    image_mounts: list[str],
    network: bool,
    shown: Iterable[str],
    hidden: Iterable[Path],
    emptied: Iterable[Path],
    is_builder: bool,
) -> list[str]:
    """Return the command line that puts a program into the sandbox whose folder is `root`.

    `shown` are further host paths to mount read-only. `hidden` are host folders to cover, where
    another mount would show them. `emptied` are files among the mounts that must read as empty.
    """
    arguments = [str(_program()), *_NAMESPACES, *_UNPRIVILEGED]
    # As process 1 the supervisor cannot be killed from inside, and all else ends with it.
    arguments += ["--as-pid-1", "--die-with-parent", "--hostname", "sandbox"]
    arguments += [*_system_mounts(), *_etc_mounts(), "--chdir", WORKSPACE]
    for name, inside in (("workspace", WORKSPACE), ("home", HOME), ("tmp", "/tmp")):
        arguments += ["--bind", str(root / name), inside]
    if network:
        arguments += ["--share-net", "--ro-bind-try", "/etc/resolv.conf", "/etc/resolv.conf"]
    arguments += image_mounts
    # /dev and /proc add many mounts, which slow down each later mount, so they come late.
    arguments += _KERNEL_MOUNTS
    arguments += _further_mounts(frozenset(shown), frozenset(hidden))
    for file in emptied:
        arguments += ["--ro-bind", str(_cached_folder({"empty": b""}) / "empty"), str(file)]
    if is_builder:  # an image keeps only the mounted folders, so a write elsewhere must fail
        arguments += ["--remount-ro", "/"]
    return arguments


def _is_in_system(path: str) -> bool:
    return any(Path(path).is_relative_to(folder) for folder in _SYSTEM)


@cache
def _further_mounts(shown: frozenset[str], hidden: frozenset[Path]) -> list[str]:
    """Return the arguments that mount `shown` read-only and cover `hidden`."""
    extras = [path for path in shown if path != "/" and not _is_in_system(path)]
    mounts = {path: _read_only(path) for path in extras}
    for folder in hidden:
        exposed = any(Path(mounted) in folder.parents for mounted in (*_SYSTEM, *extras))
        if not (exposed and folder.is_dir()):
            continue
        mounts[str(folder)] = ["--tmpfs", str(folder)]
        # What must be shown inside a covered folder is mounted again, on top of the cover.
        for path in shown:
            if folder in Path(path).parents:
                mounts[path] = _read_only(path)
    arguments = []
    for path in sorted(mounts):  # A parent must be mounted before its children.
        arguments += mounts[path]
    return arguments


@cache
def writable_image_method(sandboxes: Path) -> WritableImageMethod:
    """Return "overlay" if a test mount works, and otherwise "copy".

    An overlay needs bubblewrap 0.11, Linux 5.11 and a suitable file system at `sandboxes`.
    """
    scratch = Path(tempfile.mkdtemp(prefix=".overlay-", dir=sandboxes.parent))
    try:
        (scratch / "lower").mkdir()
        prepare_writable_image(scratch, scratch / "lower", "overlay")
        problem = try_launch(_overlay_mount(scratch, str(scratch / "lower")))
    finally:
        remove_tree(scratch)
    return "copy" if problem else "overlay"


def prepare_writable_image(files: Path, prefix: Path, method: WritableImageMethod) -> None:
    if method == "copy":
        copy_tree(prefix, files / _IMAGE_CHANGES)
    else:
        (files / _IMAGE_CHANGES).mkdir()
        (files / _OVERLAY_WORK).mkdir()


def mounts_for_image(files: Path, state: LocalSandbox) -> list[str]:
    """Return the arguments that mount the image of the sandbox whose files are in `files`."""
    prefix = state.image.prefix
    if not prefix:
        return []
    if state.private_prefix == "overlay":
        return _overlay_mount(files, prefix)
    if state.private_prefix == "copy":
        return ["--bind", str(files / _IMAGE_CHANGES), PREFIX]
    is_writable = state.builder and not state.shares_prefix
    return ["--bind" if is_writable else "--ro-bind", prefix, PREFIX]


def _overlay_mount(files: Path, prefix: str) -> list[str]:
    layers = [str(files / _IMAGE_CHANGES), str(files / _OVERLAY_WORK)]
    return ["--overlay-src", prefix, "--overlay", *layers, PREFIX]
