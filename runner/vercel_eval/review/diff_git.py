"""The specs of a Git revision and of the working tree. Only raw objects are read, so no hook or filter runs."""

import os
import posixpath
import re
import subprocess
from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from vercel_eval.errors import Refusal, SpecError
from vercel_eval.review.diff_trees import Tree, named_paths
from vercel_eval.spec.case_files import MAX_BYTES
from vercel_eval.spec.document import read_text
from vercel_eval.spec.suite import is_hidden, looks_like_a_spec

_LINK = "120000"
_CASE_FILES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".yaml", ".yml")
_BATCH = 200  # objects in memory at once


def _git(folder: Path, *arguments: str, stdin: bytes = b"", failure: str = "") -> bytes:
    command = ["git", "-c", "core.fsmonitor=false", *arguments]
    try:
        done = subprocess.run(command, cwd=folder, input=stdin, capture_output=True)
    except FileNotFoundError:
        raise Refusal("--base needs Git, which is not installed") from None
    if done.returncode:
        raise Refusal(f"--base: {failure or done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def _listing(folder: Path, *arguments: str) -> list[str]:
    return [os.fsdecode(each) for each in _git(folder, *arguments).split(b"\0") if each]


class _Revision:
    """Writes out only the files that are asked for, which keeps a large repository fast."""

    def __init__(self, repository: Path, revision: str, folder: Path) -> None:
        self._repository, self._folder = repository, folder
        unknown = f"Git knows no revision `{revision}`; a shallow clone may need to fetch it"
        verify = ("rev-parse", "--verify", "--quiet", "--end-of-options")
        target = _git(repository, *verify, revision, failure=unknown).decode().strip()
        tree = _git(repository, *verify, f"{target}^{{tree}}", failure=unknown).decode().strip()
        self._unwritten: dict[str, tuple[str, str]] = {}
        for line in _listing(repository, "ls-tree", "-r", "-z", tree):
            facts, _, name = line.partition("\t")
            mode, kind, id = facts.split()
            if kind == "blob" and not {"", ".", "..", ".git"} & set(name.lower().split("/")):
                self._unwritten[name] = mode, id
        self.names = sorted(self._unwritten)
        self._write([name for name in self.names if self._unwritten[name][0] == _LINK])

    def fetch(self, paths: Iterable[Path]) -> None:
        wanted: set[str] = set()
        for path in paths:
            if "\0" not in str(path) and (real := Path(os.path.realpath(path))).is_relative_to(self._folder):
                name = str(real.relative_to(self._folder))
                below = slice(bisect_left(self.names, f"{name}/"), bisect_left(self.names, f"{name}0"))
                wanted.update(self.names if name == "." else [name, *self.names[below]])
        self._write(sorted(wanted & self._unwritten.keys()))

    def _write(self, names: Sequence[str]) -> None:
        for start in range(0, len(names), _BATCH):
            batch = {name: self._unwritten.pop(name) for name in names[start : start + _BATCH]}
            ids = "".join(f"{id}\n" for _, id in batch.values()).encode()
            output, end = _git(self._repository, "cat-file", "--batch", stdin=ids), -1
            for name, (mode, _) in batch.items():
                begin = output.index(b"\n", end + 1) + 1
                if not (size := output[end + 1 : begin].split()[-1]).isdigit():
                    raise Refusal(f"--base: the repository lacks the content of {name}")
                end = begin + int(size)
                path = self._folder / name
                if os.path.realpath(path) != str(path) or os.path.lexists(path):
                    continue  # a malformed tree, which would have us write through a link
                path.parent.mkdir(parents=True, exist_ok=True)
                if mode == _LINK:
                    path.symlink_to(os.fsdecode(output[begin:end].replace(b"\0", b"")) or ".")
                else:
                    path.write_bytes(output[begin:end])
                    path.chmod(0o755 if mode == "100755" else 0o644)


def _candidates(names: Iterable[str], scopes: Collection[str]) -> list[str]:
    """YAML files that are asked for, or that lie in plain sight in a folder that is."""

    def within(name: str, scope: str) -> bool:
        prefix = "" if scope == "." else f"{scope}/"
        return name == scope or (name.startswith(prefix) and not is_hidden(name.removeprefix(prefix)))

    return [name for name in names if name.endswith((".yaml", ".yml")) and any(within(name, each) for each in scopes)]


def trees(revision: str, paths: Sequence[Path], folder: Path) -> tuple[Tree, Tree]:
    """The old tree, written to the empty `folder`, and the new one."""
    root = Path(os.fsdecode(_git(Path.cwd(), "rev-parse", "--show-toplevel").removesuffix(b"\n"))).resolve()
    base = _Revision(root, revision, folder := folder.resolve())
    scopes = []
    for path in paths:
        if not (real := Path(os.path.realpath(path))).is_relative_to(root):
            raise Refusal(f"{path} is outside the repository")
        scopes.append(scope := posixpath.normpath(real.relative_to(root)))
        if not real.exists() and not any(f"{name}/".startswith(f"{scope}/") for name in base.names):
            raise Refusal(f"{path} is neither in the working tree nor in {revision}")
    scopes = scopes or ["."]
    tracked = set(_listing(root, "ls-files", "-z", "--recurse-submodules"))
    own = _listing(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    earlier, present = _candidates(base.names, scopes), _candidates({*own, *scopes}, scopes)
    base.fetch(folder / name for name in earlier)
    # A file that is a spec on one side is read as one on both, so that breaking it does not hide it.
    specs = {name for name in earlier if looks_like_a_spec(folder / name)}
    specs |= {name for name in present if looks_like_a_spec(root / name)}
    old = {name: folder / name for name in earlier if name in specs}
    new = {name: Path(os.path.relpath(root / name)) for name in sorted(specs) if (root / name).is_file()}
    base.fetch(path.parent / each for path in old.values() for each in named_paths(path))
    # The plans in a file of cases can name files too.
    case_files = [(path, path.parent / each) for path in old.values() for each in named_paths(path)]
    base.fetch(path.parent / each for path, file in case_files for each in _copied_by(file))
    return Tree(folder, old), Tree(root, new, tracked)


def _copied_by(file: Path) -> list[str]:
    try:
        text = read_text(file, MAX_BYTES) if file.suffix.lower() in _CASE_FILES else ""
    except (SpecError, ValueError):
        return []
    found = re.findall(r"""\bfrom["']*\s*:\s*(?:"+([^"\n]+)|'([^'\n]+)|([^,}"#\n]+))""", text)
    return ["".join(each).strip() for each in found]
