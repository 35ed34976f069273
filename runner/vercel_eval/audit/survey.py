"""Runs in the agent's sandbox, on Python 3.8 or later, and prints the files there as JSON.

Mode `brief` gives a hash of each workspace file. `whole` adds small texts and Git's objects, and
`isolated` also adds small texts from outside the workspace.
"""

from __future__ import annotations

import hashlib
import json
import os
import sys
from collections.abc import Iterator

# The survey runs twice in each observed trial, so these limits keep it quick in a large workspace.
MAX_FILES = 5000  # below one folder
MAX_HASHED = 2**22  # bytes; a larger file is identified by its size
MAX_TEXT = 2**16  # bytes in one text file
MAX_ALL_TEXT = 2**21  # bytes in all text files together
MAX_OBJECTS = 50_000  # Git object ids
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
    """Git's id for the file's content, so that it can be looked up among Git's objects."""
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
    import subprocess  # slow to import, and most surveys do not get here

    command = "git cat-file --batch-all-objects '--batch-check=%(objectname)'"
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    return done.stdout.split()[:MAX_OBJECTS]


def main() -> None:
    paths = list(_files("."))
    found: dict[str, object] = {"hashes": {path: _hash(path) for path in paths}}
    if sys.argv[1] != "brief":
        found["texts"] = _texts(paths)
        found["git_objects"] = _git_objects()
        # Without isolation, the outside folders would be the host's own.
        folders = map(os.path.expanduser, _OUTSIDE_FOLDERS if sys.argv[1] == "isolated" else ())
        outside = [path for folder in folders for path in _files(folder)]
        inside = set(map(os.path.abspath, paths))
        found["elsewhere"] = _texts([path for path in outside if path not in inside])
    json.dump(found, sys.stdout)


if __name__ == "__main__":
    main()
