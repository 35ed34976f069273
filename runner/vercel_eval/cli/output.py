"""Writes what programs read: to stdout, or to a file that the user names."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from vercel_eval.errors import Refusal
from vercel_eval.paths import write_atomically
from vercel_eval.text import indented_json


def emit(text: str) -> None:
    with suppress(BrokenPipeError):  # click would exit with 1, which blames the agent
        sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
        sys.stdout.buffer.flush()


def print_json(value: Any) -> None:
    emit(indented_json(value, ensure_ascii=True))


def is_written_through(path: Path) -> bool:
    """A link or a device, such as /dev/stdout, must not be replaced."""
    return path.is_symlink() or (path.exists() and not path.is_file())


def write_file(path: Path, text: str) -> None:
    write = Path.write_bytes if is_written_through(path) else write_atomically
    write(path, text.encode(errors="backslashreplace"))


def require_writable(path: Path) -> None:
    """Creates nothing, since the file may lie in the run's folder, which must be empty."""
    if os.path.exists(path) and is_written_through(path):
        writable = os.access(path, os.W_OK)
    else:
        folder = next(each for each in Path(os.path.realpath(path)).parents if os.path.exists(each))
        writable = folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)
    if not writable:
        raise Refusal(f"cannot write {path}: it needs a folder that you may write to")
