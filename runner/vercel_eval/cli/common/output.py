"""Writes machine-readable output, to stdout or to a file that the user names."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from vercel_eval.errors import Refusal
from vercel_eval.paths import write_atomically
from vercel_eval.records.codec import to_json
from vercel_eval.text import indented_json


def write_stdout(text: str) -> None:
    """Write `text` to stdout as UTF-8."""
    sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
    sys.stdout.buffer.flush()


def print_json(value: object) -> None:
    """Print a record, or plain values that may hold records, as indented JSON."""
    write_stdout(indented_json(to_json(value), ensure_ascii=True))


def is_link_or_device(path: Path) -> bool:
    """Whether `path` is a link or a device, such as /dev/stdout, which must not be replaced."""
    return path.is_symlink() or (path.exists() and not path.is_file())


def write_file(path: Path, text: str) -> None:
    """Replace the file in one step, or write through it if it is a link or a device."""
    data = text.encode(errors="backslashreplace")
    if is_link_or_device(path):
        with suppress(BrokenPipeError):  # the reader has seen enough, as `head` does
            path.write_bytes(data)
    else:
        write_atomically(path, data)


def require_writable(path: Path) -> None:
    """Raise `Refusal` if `path` could not be written.

    Nothing is created, since the file may lie in the run's folder, which must be empty.
    """
    if os.path.exists(path) and is_link_or_device(path):
        writable = os.access(path, os.W_OK)
    else:
        parents = Path(os.path.realpath(path)).parents
        nearest = next(parent for parent in parents if os.path.exists(parent))
        writable = nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)
    if not writable:
        raise Refusal(f"cannot write {path}: it needs a folder that you may write to")
