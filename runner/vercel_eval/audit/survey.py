"""Runs in the agent's sandbox, on Python 3.8 or later, and prints what is there as JSON.

With `brief` it gives only a hash of each file of the workspace.
"""

from __future__ import annotations

import hashlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator

MAX_FILES = 5000  # below one folder
MAX_HASHED = 2**22  # bytes; a larger file stands as its size
MAX_TEXT = 2**16
MAX_ALL_TEXT = 2**21
MAX_OBJECTS = 50_000
_SKIPPED = {".git", ".cache", ".npm", ".pytest_cache", ".venv", "__pycache__", "node_modules"}
_OUTSIDE_FOLDERS = ("~", "/tmp", "/solution", "/tests")


def _files(folder: str) -> Iterator[str]:
    count = 0
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(set(folders) - _SKIPPED)
        for name in sorted(names):
            path = os.path.normpath(os.path.join(parent, name))
            if os.path.isfile(path) and os.access(path, os.R_OK):
                yield path
            count += 1
            if count >= MAX_FILES:
                return


def _hash(path: str) -> str:
    """As Git names the file's content."""
    size = os.path.getsize(path)
    if size > MAX_HASHED:
        return str(size)
    with open(path, "rb") as file:
        return hashlib.sha1(b"blob %d\0" % size + file.read()).hexdigest()


def _texts(paths: list[str]) -> dict[str, str]:
    texts = {}
    room = MAX_ALL_TEXT
    for size, path in sorted((os.path.getsize(path), path) for path in paths):
        room -= size
        if size > MAX_TEXT or room < 0:
            break
        try:
            with open(path, encoding="utf-8", newline="") as file:
                texts[path] = file.read()
        except UnicodeError:
            continue
    return texts


def _git_objects() -> list[str]:
    if not os.path.isdir(".git"):
        return []
    command = "git cat-file --batch-all-objects '--batch-check=%(objectname)'"
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    return done.stdout.split()[:MAX_OBJECTS]


def main() -> None:
    paths = list(_files("."))
    found: dict[str, object] = {"hashes": {path: _hash(path) for path in paths}}
    if sys.argv[1] != "brief":
        found["texts"] = _texts(paths)
        found["git_objects"] = _git_objects()
        # Without isolation, the other folders would be those of the host.
        folders = map(os.path.expanduser, _OUTSIDE_FOLDERS if sys.argv[1] == "isolated" else ())
        outside = [path for folder in folders for path in _files(folder)]
        inside = set(map(os.path.abspath, paths))
        found["elsewhere"] = _texts([path for path in outside if path not in inside])
    json.dump(found, sys.stdout)


if __name__ == "__main__":
    main()
