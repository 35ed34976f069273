"""Runs in the agent's sandbox, on Python 3.8 or later, and prints the files there as JSON.

The first argument says how much: `brief` gives a hash of each workspace file. `before` and `after`
the agent add contents, and the files of the outside folders that the further arguments name.
"""

from __future__ import annotations

import hashlib
import json
import os
import sys
from collections.abc import Iterator
from contextlib import suppress

# This script runs twice in each observed trial, so these limits keep it quick in a large workspace.
MAX_FILES = 5000  # below one folder
MAX_HASHED = 2**22  # bytes; a larger file is identified by its size
MAX_TEXT = 2**18  # bytes in one text file
MAX_ALL_TEXT = 2**22  # bytes in all text files together
MAX_OBJECTS = 50_000  # Git object ids
MAX_OPENED = 50  # archives and databases
MAX_ROWS = 2000  # in one table, and members in one archive
_SKIPPED = {".git", ".cache", ".npm", ".pytest_cache", ".venv", "__pycache__", "node_modules"}
_SYSTEM = {
    *("/bin", "/boot", "/dev", "/lib", "/lib64", "/proc", "/run", "/sbin", "/sys"),
    *("/usr", "/var/cache", "/var/lib", "/etc/ssl", "/etc/pki"),
}
# By the first bytes of a file: the module that unpacks it, and the program that does.
_COMPRESSIONS = {
    b"\x1f\x8b": ("gzip", "gzip"),
    b"BZh": ("bz2", "bzip2"),
    b"\xfd7zXZ": ("lzma", "xz"),
}


def _files(folder: str) -> Iterator[str]:
    count = 0
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(
            it for it in set(folders) - _SKIPPED if os.path.join(parent, it) not in _SYSTEM
        )
        for name in sorted(names):
            path = os.path.normpath(os.path.join(parent, name))
            if os.path.isfile(path) and os.access(path, os.R_OK):
                yield path
            count += 1
            if count >= MAX_FILES:
                return


def _outside_files(roots: list[str]) -> list[str]:
    """Each top folder has its own limit, so that a large one does not hide the others."""
    folders = [os.path.expanduser(root) for root in roots if root != "/"]
    if "/" in roots:
        folders += sorted({f"/{name}" for name in os.listdir("/")} - _SYSTEM)
    workspace = os.path.join(os.getcwd(), "")
    paths = (it for top in folders for it in ([top] if os.path.isfile(top) else _files(top)))
    return [path for path in dict.fromkeys(paths) if not path.startswith(workspace)]


def _content_hash(content: bytes) -> str:
    """Git's id for the content, so that it can be looked up among Git's objects."""
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def _hashes(paths: list[str]) -> dict[str, str]:
    hashes = {}
    for path in paths:
        with suppress(OSError), open(path, "rb") as file:
            size = os.path.getsize(path)
            hashes[path] = str(size) if size > MAX_HASHED else _content_hash(file.read())
    return hashes


def _texts(paths: list[str], newest_first: bool) -> dict[str, str]:
    texts = {}
    room = MAX_ALL_TEXT
    order = (lambda path: -os.path.getctime(path)) if newest_first else os.path.getsize
    for path in sorted(paths, key=order):
        size = os.path.getsize(path)
        if size > min(MAX_TEXT, room):
            continue
        with suppress(UnicodeError), open(path, encoding="utf-8", newline="") as file:
            text = file.read()
            if "\0" not in text:
                texts[path] = text
                room -= size
    return texts


def _beginning(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read(512)


def _members(path: str) -> Iterator[tuple[str, list[str], bytes]]:
    """For each file that is packed in `path`: its name, the command that prints it, its content."""
    import importlib  # these are slow to import, and most runs of this script do not get here
    import tarfile
    import zipfile

    start = _beginning(path)
    if start.startswith(b"PK"):
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist()[:MAX_ROWS]:
                yield name, ["unzip", "-p", path, name], archive.open(name).read(MAX_HASHED)
    elif tarfile.is_tarfile(path):
        with tarfile.open(path) as tar:
            for _, member in zip(range(MAX_ROWS), tar):
                file = tar.extractfile(member) if member.isfile() else None
                if file:
                    yield member.name, ["tar", "-xOf", path, member.name], file.read(MAX_HASHED)
    else:
        for magic, (module, program) in _COMPRESSIONS.items():
            if start.startswith(magic):
                content = importlib.import_module(module).open(path).read(MAX_HASHED)
                yield os.path.splitext(path)[0], [program, "-dc", path], content


def _packed(paths: list[str]) -> list[dict[str, object]]:
    def is_packed(start: bytes) -> bool:
        return start.startswith((b"PK", *_COMPRESSIONS)) or start[257:262] == b"ustar"

    found: list[dict[str, object]] = []
    small = [path for path in paths if os.path.getsize(path) <= MAX_HASHED]
    for path in [path for path in small if is_packed(_beginning(path))][:MAX_OPENED]:
        with suppress(Exception):  # each library has errors of its own for a damaged file
            for name, command, content in _members(path):
                found.append(
                    {"path": path, "name": name, "command": command, "hash": _content_hash(content)}
                )
    return found


def _databases(paths: list[str]) -> dict[str, dict[str, dict[str, list[object]]]]:
    """The rows of each SQLite file, by table and row id."""
    found: dict[str, dict[str, dict[str, list[object]]]] = {}
    for path in [it for it in paths if _beginning(it).startswith(b"SQLite format 3")][:MAX_OPENED]:
        with suppress(Exception):  # a Python may lack the module
            import sqlite3
            from urllib.parse import quote

            database = sqlite3.connect(f"file:{quote(path)}?immutable=1", uri=True)
            names = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            for (name,) in names.fetchall():
                with suppress(sqlite3.Error):  # a table may lack row ids
                    rows = database.execute(f'SELECT rowid, * FROM "{name}" LIMIT {MAX_ROWS}')
                    found.setdefault(path, {})[name] = {str(row[0]): row[1:] for row in rows}
    return found


def _git(arguments: str) -> list[str]:
    """The first word of each line that Git prints."""
    if not os.path.isdir(".git"):
        return []
    import subprocess

    done = subprocess.run(f"git {arguments}", shell=True, capture_output=True)
    return [line.split()[0].decode() for line in done.stdout.splitlines()[:MAX_OBJECTS]]


def main() -> None:
    mode, *roots = sys.argv[1:]
    hashes = _hashes(list(_files(".")))
    found: dict[str, object] = {"hashes": hashes}
    if mode != "brief":
        outside = _hashes(_outside_files(roots))
        paths = [*hashes, *outside]
        is_after = mode == "after"
        found.update(
            outside=outside,
            texts={**_texts(list(hashes), is_after), **_texts(list(outside), is_after)},
            packed=[] if is_after else _packed(paths),
            databases=_databases(paths),
            git_objects=_git("cat-file --batch-all-objects '--batch-check=%(objectname)'"),
            git_branch=_git("symbolic-ref HEAD"),
            git_remotes=_git("remote"),
            git_past=_git("rev-list --objects HEAD"),
        )
    json.dump(found, sys.stdout, default=repr)


if __name__ == "__main__":
    main()
