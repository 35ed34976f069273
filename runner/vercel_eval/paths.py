"""The folders that vercel-eval keeps outside the checkout, and atomic writes to files."""

import os
import stat
import threading
import zlib
from contextlib import suppress
from pathlib import Path


def _xdg(variable: str, default: str) -> Path:
    value = os.environ.get(variable, "")
    base = Path(value) if os.path.isabs(value) else Path.home() / default
    return base / "vercel-eval"


def state_dir() -> Path:
    return _xdg("XDG_STATE_HOME", ".local/state")


def config_dir() -> Path:
    return _xdg("XDG_CONFIG_HOME", ".config")


def cache_dir() -> Path:
    return _xdg("XDG_CACHE_HOME", ".cache")


def socket_dir() -> Path:
    """Return a private folder for Unix sockets, making it if need be.

    It is under /tmp whatever TMPDIR says, because a socket's path may hold only about 100 bytes.
    """
    # In user namespaces different people can have the same uid, so their homes tell them apart.
    home = os.fsencode(os.path.expanduser("~"))
    home_hash = zlib.crc32(home) & 0xFFFF
    folder = Path(f"/tmp/vercel-eval-{os.getuid()}-{home_hash:04x}")
    with suppress(FileExistsError):
        folder.mkdir(mode=0o700)
    found = folder.lstat()
    open_to_others = found.st_mode & (stat.S_IRWXG | stat.S_IRWXO)
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or open_to_others:
        raise PermissionError(
            f"{folder} must be a folder that only you can open; remove it and try again"
        )
    return folder


def write_atomically(path: Path, data: bytes) -> None:
    """Write `data` so that a reader sees either the old file or all of the new one."""
    if not path.parent.is_dir():
        path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{threading.get_native_id()}.partial")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    except OSError:
        partial.unlink(missing_ok=True)
        raise
