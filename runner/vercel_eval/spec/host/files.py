"""Lists and hashes the host files that a path in a spec stands for."""

import hashlib
import os
import shutil
import stat
import subprocess
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from vercel_eval.spec.globs import leaves_out
from vercel_eval.spec.host.solution_folders import is_solution_folder
from vercel_eval.text import digest

# For one path. Every file is hashed, and is copied into each trial's sandbox.
MAX_FILES = 20_000
MAX_BYTES = 1024 * 2**20
A_SOLUTION = "a solution"
_EXCLUDED = "in `exclude`"
_UNTRACKED = "not tracked by Git"
BeforeReading = Callable[[Path], None]  # called with each path that loading is about to read


class LeftOut(NamedTuple):
    """A file in a source's folder that is not copied."""

    name: str
    reason: str


class IgnoreFile(NamedTuple):
    """A file of patterns, such as `.dockerignore`, and the test of a name against its patterns."""

    file: Path
    matches: Callable[[str], bool]
    skipped: Collection[str] = ()  # names that are left out at any depth, unread and unreported


@dataclass(frozen=True)
class HostFile:
    name: str  # within the source; empty if the source is this single file
    path: Path
    executable: bool = False
    link: str | None = None  # the target, if the file is a symbolic link

    @cached_property
    def digest(self) -> str:
        if self.link is not None:
            return f"link to {self.link}"
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True, eq=False)
class Source:
    """The files that one path in a spec stands for. Sources with the same content are equal."""

    written: str  # the path as the spec writes it
    path: Path
    files: tuple[HostFile, ...]
    left_out: tuple[LeftOut, ...] = ()
    exclude: tuple[str, ...] = ()  # globs of what is neither in `files` nor in `left_out`
    excluded: tuple[str, ...] = ()  # the paths that `exclude` matched, without their contents

    @property
    def label(self) -> str:
        """Tells apart the sources of one spec, two of which may have the same path."""
        return f"{self.written} without {', '.join(self.exclude)}" if self.exclude else self.written

    @cached_property
    def digest(self) -> str:
        return digest([(file.name, file.executable, file.digest) for file in self.files])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Source) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)


def list_host_files(
    written: str,
    path: Path,
    own_files: Collection[Path],
    ignored: IgnoreFile | None = None,
    exclude: tuple[str, ...] = (),
) -> Source:
    """List the file or folder at `path`. Raises OSError or ValueError.

    A folder is listed without `own_files`, which are the files of the spec itself, and without
    the folders of solutions.
    """
    path = path.resolve()
    mode = path.stat().st_mode
    files: list[HostFile] = []
    left_out: list[LeftOut] = []
    excluded: list[str] = []
    size = 0
    entries: Iterable[HostFile | LeftOut]
    if stat.S_ISREG(mode):
        entries = [HostFile("", path, _is_executable(mode))]
    else:
        entries = _walk(path, own_files, ignored, leaves_out(exclude))
    for entry in entries:
        if isinstance(entry, LeftOut):
            if entry.reason == _EXCLUDED:
                excluded.append(entry.name)
            else:
                left_out.append(entry)
            continue
        if entry.link is None and not os.access(entry.path, os.R_OK):
            raise ValueError(f"{entry.path} is not readable")
        files.append(entry)
        size += entry.path.lstat().st_size
        if len(files) > MAX_FILES or size > MAX_BYTES:
            raise ValueError(
                f"it is past the limit of {MAX_FILES:,} files or {MAX_BYTES // 2**30} GiB"
            )
    if not files and any(each.reason == _UNTRACKED for each in left_out):
        raise ValueError(
            "Git tracks none of its files, and only tracked files are copied: run `git add` on it"
        )
    return Source(written, path, tuple(files), tuple(left_out), exclude, tuple(excluded))


def _is_executable(mode: int) -> bool:
    return bool(mode & stat.S_IXUSR)


def _in_checkout(folder: Path) -> bool:
    return any((parent / ".git").exists() for parent in (folder, *folder.parents))


def _tracked_by_git(folder: Path) -> set[str] | None:
    """Return the tracked files below `folder` and their folders, or None outside a checkout."""
    if not shutil.which("git") or not _in_checkout(folder):
        return None
    command = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", "--recurse-submodules"]
    listing = subprocess.run(command, cwd=folder, capture_output=True)
    if listing.returncode:
        raise ValueError(f"Git cannot list it: {listing.stderr.decode(errors='replace').strip()}")
    names = {os.fsdecode(name) for name in listing.stdout.split(b"\0") if name}
    folders: set[str] = set()
    for name in names:
        folders.update(str(parent) for parent in Path(name).parents)
    return names | folders


def _walk(
    root: Path,
    own_files: Collection[Path],
    ignored: IgnoreFile | None,
    is_excluded: Callable[[str], bool],
) -> Iterator[HostFile | LeftOut]:
    tracked = _tracked_by_git(root)
    folders = [root]
    while folders:
        for path in sorted(folders.pop().iterdir()):
            name = str(path.relative_to(root))
            if ignored and path.name in ignored.skipped:
                continue
            mode = path.lstat().st_mode
            if is_excluded(name):
                yield LeftOut(name, _EXCLUDED)
            elif path.name == ".git":
                yield LeftOut(name, "Git's own files")
            elif path.name.startswith(".env"):
                yield LeftOut(name, "may hold secrets")
            elif stat.S_ISDIR(mode) and (path in own_files or is_solution_folder(path)):
                yield LeftOut(name, A_SOLUTION)
            elif path in own_files:
                yield LeftOut(name, "the spec itself")
            elif tracked is not None and name not in tracked:
                yield LeftOut(name, _UNTRACKED)
            elif stat.S_ISDIR(mode):
                folders.append(path)
                if not any(path.iterdir()):
                    yield LeftOut(name, "an empty folder")
            elif ignored and ignored.matches(name):
                yield LeftOut(name, f"in {ignored.file.name}")
            else:
                yield _entry(root, name, mode)


def _entry(root: Path, name: str, mode: int) -> HostFile | LeftOut:
    """Describe something below `root` that is not a folder."""
    path = root / name
    if stat.S_ISREG(mode):
        return HostFile(name, path, _is_executable(mode))
    if not stat.S_ISLNK(mode):
        return LeftOut(name, "not a regular file")
    target = Path(os.path.realpath(path))
    if not target.is_relative_to(root):
        return LeftOut(name, "a link that leads outside")
    return HostFile(name, path, link=os.path.relpath(target, path.parent))


def _require_within(folder: Path, written: str) -> None:
    is_plain = not os.path.isabs(written) and ".." not in Path(written).parts
    if not is_plain or not (folder / written).resolve().is_relative_to(folder.resolve()):
        raise ValueError("it leads out of the solution's folder")


class HostFiles:
    """The host files that one spec reads while it loads.

    Every path goes through `announce_read`, so that `diff` can extract the file from Git first, and
    can tell whether the file lies outside the compared trees.
    """

    def __init__(self, spec: Path, before_reading: BeforeReading | None = None) -> None:
        self._spec = spec
        self._before_reading = before_reading
        self._own_files: set[Path] = set()
        self._solution_files: set[Path] = set()
        self._sources: dict[tuple[Path, str, Path | None, tuple[str, ...]], Source] = {}

    @property
    def sources(self) -> tuple[Source, ...]:
        """The sources that the spec names, apart from the files in its solutions' folders."""
        folders = {file.parent for file in self._solution_files}
        return tuple(each for (start, *_), each in self._sources.items() if start not in folders)

    def announce_read(self, path: Path) -> Path:
        """Announce that the file or folder `path` is about to be read, and return it."""
        if self._before_reading:
            self._before_reading(path)
        return path

    def exclude_from_copies(self, path: Path) -> None:
        """Leave the spec's file `path` out of copied folders, since the file holds the answers."""
        self._own_files.add(Path(os.path.realpath(path)))

    def add_solution(self, file: Path) -> None:
        """Leave a solution's folder out of copies, and keep the paths in `file` within it."""
        self.exclude_from_copies(file)
        self.exclude_from_copies(file.parent)
        self._solution_files.add(file)

    def source(
        self,
        written: str,
        defining_file: Path,
        ignored: IgnoreFile | None = None,
        exclude: tuple[str, ...] = (),
    ) -> Source:
        """The files at a path that is relative to `defining_file`. Raises OSError or ValueError."""
        # Cases share one `Source`, so that its files are listed and hashed only once.
        key = (defining_file.parent, written, ignored.file if ignored else None, exclude)
        if key not in self._sources:
            if defining_file in self._solution_files:
                _require_within(defining_file.parent, written)
            path = self.announce_read(defining_file.parent / written)
            source = list_host_files(written, path, self._own_files, ignored, exclude)
            self._sources[key] = replace(
                source, written=self._relative_to_spec(written, defining_file)
            )
        return self._sources[key]

    def _relative_to_spec(self, written: str, defining_file: Path) -> str:
        """`written` from the spec's folder, since a base may use that path for other files."""
        if defining_file.parent == self._spec.parent or os.path.isabs(written):
            return written
        return os.path.relpath(defining_file.parent / written, self._spec.parent)
