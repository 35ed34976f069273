"""Reads a Git repository through raw objects only, so that no hook or filter of Git runs."""

import io
import os
import subprocess
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from vercel_eval.errors import Refusal

_LINK_MODE = "120000"
_EXECUTABLE_MODE = "100755"
_UNSAFE_IN_A_PATH = {"", ".", "..", ".git"}
_BATCH_SIZE = 200  # objects read by one Git command, all of which are held in memory


class _Blob(NamedTuple):
    mode: str
    id: str


def repository_root() -> Path:
    """The top folder of the checkout that holds the current folder."""
    output = _git(Path.cwd(), "rev-parse", "--show-toplevel")
    return Path(os.fsdecode(output.removesuffix(b"\n"))).resolve()


def relative_to_root(path: Path, root: Path) -> Path | None:
    """Where `path` leads within `root` once links are followed. None if it leads outside."""
    if "\0" in str(path):
        return None
    real = Path(os.path.realpath(path))
    return real.relative_to(root) if real.is_relative_to(root) else None


def tracked_files(repository: Path) -> set[str]:
    """The files that Git tracks, with those of submodules."""
    return set(_listing(repository, "ls-files", "-z", "--recurse-submodules"))


def unignored_files(repository: Path) -> set[str]:
    """The repository's own files, tracked or not, except those that Git ignores."""
    flags = ("--cached", "--others", "--exclude-standard")
    return set(_listing(repository, "ls-files", "-z", *flags))


class Revision:
    """Extracts a revision's files to `folder` on demand, since a repository may be large."""

    def __init__(self, repository: Path, revision: str, folder: Path) -> None:
        self._repository = repository
        self._folder = folder
        self._unwritten = _blobs(repository, revision)
        self.names = sorted(self._unwritten)
        # Links are extracted at once, because any path that is asked for may lead through a link.
        self._write([name for name in self.names if self._unwritten[name].mode == _LINK_MODE])

    def extract(self, paths: Iterable[Path]) -> None:
        """Write the revision's files at or below `paths`. Unknown paths are ignored."""
        wanted: set[str] = set()
        for path in paths:
            within = relative_to_root(path, self._folder)
            if within is not None:
                wanted.update(self._at_or_below(str(within)))
        self._write(sorted(wanted & self._unwritten.keys()))

    def _at_or_below(self, name: str) -> list[str]:
        if name == ".":
            return self.names
        start = bisect_left(self.names, f"{name}/")
        end = bisect_left(self.names, f"{name}0")  # "0" is the character that follows "/"
        return [name, *self.names[start:end]]

    def _write(self, names: Sequence[str]) -> None:
        for start in range(0, len(names), _BATCH_SIZE):
            batch = {name: self._unwritten.pop(name) for name in names[start : start + _BATCH_SIZE]}
            ids = "".join(f"{blob.id}\n" for blob in batch.values()).encode()
            output = io.BytesIO(_git(self._repository, "cat-file", "--batch", stdin=ids))
            for name, blob in batch.items():
                # Each object comes as a line that ends in its size, its content, and a newline.
                size = output.readline().split()[-1]
                if not size.isdigit():
                    raise Refusal(f"--base: the repository lacks the content of {name}")
                _write_file(self._folder / name, blob.mode, output.read(int(size)))
                output.readline()


def _write_file(path: Path, mode: str, content: bytes) -> None:
    if os.path.realpath(path) != str(path) or os.path.lexists(path):
        return  # only in a malformed tree, whose file would be written through a link
    path.parent.mkdir(parents=True, exist_ok=True)
    if mode == _LINK_MODE:
        path.symlink_to(os.fsdecode(content.replace(b"\0", b"")) or ".")
    else:
        path.write_bytes(content)
        path.chmod(0o755 if mode == _EXECUTABLE_MODE else 0o644)


def _blobs(repository: Path, revision: str) -> dict[str, _Blob]:
    """The files of `revision` by name, without any whose name is unsafe to write to."""
    unknown = f"Git knows no revision `{revision}`; a shallow clone may need to fetch it"
    verify = ("rev-parse", "--verify", "--quiet", "--end-of-options")
    target = _git(repository, *verify, revision, failure=unknown).decode().strip()
    tree = _git(repository, *verify, f"{target}^{{tree}}", failure=unknown).decode().strip()
    found = {}
    for line in _listing(repository, "ls-tree", "-r", "-z", tree):
        metadata, _, name = line.partition("\t")
        mode, kind, id = metadata.split()
        if kind == "blob" and _UNSAFE_IN_A_PATH.isdisjoint(name.lower().split("/")):
            found[name] = _Blob(mode, id)
    return found


def _listing(folder: Path, *arguments: str) -> list[str]:
    return [os.fsdecode(each) for each in _git(folder, *arguments).split(b"\0") if each]


def _git(folder: Path, *arguments: str, stdin: bytes = b"", failure: str = "") -> bytes:
    """Git's output. If Git fails, raises `Refusal` with `failure`, or else with Git's stderr."""
    command = ["git", "-c", "core.fsmonitor=false", *arguments]
    try:
        done = subprocess.run(command, cwd=folder, input=stdin, capture_output=True)
    except FileNotFoundError:
        raise Refusal("--base needs Git, which is not installed") from None
    if done.returncode:
        raise Refusal(f"--base: {failure or done.stderr.decode(errors='replace').strip()}")
    return done.stdout
