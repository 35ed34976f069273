"""Which host files a path in a spec stands for."""

import hashlib
import os
import shutil
import stat
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from vercel_eval.text import digest

MAX_FILES = 20_000
MAX_BYTES = 1024 * 2**20


@dataclass(frozen=True)
class HostFile:
    name: str  # within the source; empty when the source is this one file
    path: Path
    executable: bool = False
    link: str | None = None

    @cached_property
    def digest(self) -> str:
        if self.link is not None:
            return f"link to {self.link}"
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True, eq=False)
class Source:
    written: str
    path: Path
    files: tuple[HostFile, ...]
    left_out: tuple[tuple[str, str], ...] = ()  # each name with its reason

    @cached_property
    def digest(self) -> str:
        return digest([(file.name, file.executable, file.digest) for file in self.files])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Source) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)


def collect(written: str, spec: Path, ignored: Callable[[str], str | None] = lambda name: None) -> Source:
    """Raises OSError or ValueError. `ignored` gives a further reason to leave a file out."""
    path = (spec.parent / written).resolve()
    mode = path.stat().st_mode
    files: list[HostFile] = []
    left_out: list[tuple[str, str]] = []
    size = 0
    entries = [HostFile("", path, bool(mode & 0o100))] if stat.S_ISREG(mode) else _walk(path, spec.resolve(), ignored)
    for entry in entries:
        if not isinstance(entry, HostFile):
            left_out.append(entry)
            continue
        if entry.link is None and not os.access(entry.path, os.R_OK):
            raise ValueError(f"{entry.path} is not readable")
        files.append(entry)
        size += entry.path.lstat().st_size
        if len(files) > MAX_FILES or size > MAX_BYTES:
            raise ValueError(f"it is past the limit of {MAX_FILES:,} files or {MAX_BYTES // 2**30} GiB")
    if not files and any(reason == _UNTRACKED for _, reason in left_out):
        raise ValueError("Git tracks none of its files, and only tracked files are copied: run `git add` on it")
    return Source(written, path, tuple(files), tuple(left_out))


_UNTRACKED = "not tracked by Git"


def _tracked(folder: Path) -> set[str] | None:
    """The tracked files below `folder` and the folders that hold them; None outside a checkout."""
    if not shutil.which("git") or not any((parent / ".git").exists() for parent in (folder, *folder.parents)):
        return None
    command = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", "--recurse-submodules"]
    listing = subprocess.run(command, cwd=folder, capture_output=True)
    if listing.returncode:
        raise ValueError(f"Git cannot list it: {listing.stderr.decode(errors='replace').strip()}")
    names = {os.fsdecode(name) for name in listing.stdout.split(b"\0") if name}
    return names | {str(parent) for name in names for parent in Path(name).parents}


def _walk(root: Path, spec: Path, ignored: Callable[[str], str | None]) -> Iterator[HostFile | tuple[str, str]]:
    tracked = _tracked(root)
    folders = [root]
    while folders:
        for path in sorted(folders.pop().iterdir()):
            name = str(path.relative_to(root))
            mode = path.lstat().st_mode
            if path.name == ".git":
                yield name, "Git's own files"
            elif path.name.startswith(".env"):
                yield name, "may hold secrets"
            elif path == spec:
                yield name, "the spec itself"
            elif tracked is not None and name not in tracked:
                yield name, _UNTRACKED
            elif stat.S_ISDIR(mode):
                folders.append(path)
                if not any(path.iterdir()):
                    yield name, "an empty folder"
            elif reason := ignored(name):
                yield name, reason
            elif stat.S_ISREG(mode):
                yield HostFile(name, path, bool(mode & 0o100))
            elif stat.S_ISLNK(mode) and (target := Path(os.path.realpath(path))).is_relative_to(root):
                yield HostFile(name, path, link=os.path.relpath(target, path.parent))
            else:
                yield name, "a link that leads outside" if stat.S_ISLNK(mode) else "not a regular file"
