"""Reads a spec's file together with the files that it extends."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from vercel_eval.errors import Problem, SpecError
from vercel_eval.spec.host.files import HostFiles
from vercel_eval.spec.merging import merge
from vercel_eval.spec.templates.rendering import is_template
from vercel_eval.spec.yaml.document import Document, read_text
from vercel_eval.spec.yaml.nodes import LocatedNode

MAX_DEPTH = 16  # levels of `extends`; keeps the recursion shallow
MAX_BASES = 100  # files; bounds the work that an untrusted spec can cause


class ExtendedSpec(NamedTuple):
    merged: LocatedNode
    bases: tuple[Path, ...]


def read_extended(path: Path, host: HostFiles, problems: list[Problem]) -> ExtendedSpec:
    """The spec in `path`, merged with its bases. Raises `SpecError` if a file is unreadable."""
    own = _read(path, host, problems)
    if "extends" not in own.entries:
        return ExtendedSpec(own, ())
    collector = _BaseCollector(host, problems)
    collector.add_bases_of(own, (path,))
    merged = own.with_value({})
    for base in collector.bases.values():
        merged = merge(merged, base.without("extends").without("name"), problems)
    files = tuple(Path(base.document.file) for base in collector.bases.values())
    return ExtendedSpec(merge(merged, own.without("extends"), problems), files)


def bases_named_by(path: Path, own: LocatedNode) -> Iterator[tuple[Path, LocatedNode]]:
    """Each file that `own` extends, with the entry that names it. Raises `SpecError`."""
    named = own.find("extends")
    if named is None:
        return
    for entry in named.items or [named]:
        if not isinstance(entry.value, str) or not entry.value or "\0" in entry.value:
            raise SpecError(Problem(entry.at, "`extends` must be a path, or a list of paths"))
        yield _normalized_path(path.parent / entry.value), entry


class _BaseCollector:
    """Collects base files in the order of merging: each once, and after its own bases."""

    def __init__(self, host: HostFiles, problems: list[Problem]) -> None:
        self.bases: dict[str, LocatedNode] = {}  # by real path
        self._host = host
        self._problems = problems

    def add_bases_of(self, own: LocatedNode, chain: tuple[Path, ...]) -> None:
        """`chain` lists the files from the spec down to the file of `own`, inclusive."""
        for path, entry in bases_named_by(chain[-1], own):
            real = os.path.realpath(path)
            if real in self.bases:
                continue
            self._refuse_cycle_or_excess(path, entry, chain)
            base = self._read_base(path, entry)
            self.add_bases_of(base, (*chain, path))
            self.bases[real] = base

    def _refuse_cycle_or_excess(
        self, path: Path, entry: LocatedNode, chain: tuple[Path, ...]
    ) -> None:
        if os.path.realpath(path) in map(os.path.realpath, chain):
            cycle = " → ".join(map(str, (*chain, path)))
            raise SpecError(Problem(entry.at, f"`extends` goes round in a cycle: {cycle}"))
        if len(chain) > MAX_DEPTH:
            raise SpecError(Problem(entry.at, f"past the limit of {MAX_DEPTH} levels of `extends`"))
        if len(self.bases) >= MAX_BASES:
            raise SpecError(Problem(entry.at, f"past the limit of {MAX_BASES} base files"))

    def _read_base(self, path: Path, entry: LocatedNode) -> LocatedNode:
        if os.path.isdir(path):
            raise SpecError(Problem(entry.at, f"cannot extend `{entry.value}`: it is a folder"))
        if not os.path.exists(self._host.announce_read(path)):
            hint = "the path starts from this file's folder"
            if is_template(entry.value):
                hint = "`extends` is not rendered"
            message = f"cannot extend `{entry.value}`: there is no such file"
            raise SpecError(Problem(entry.at, message, hint))
        base = _read(path, self._host, self._problems)
        if not isinstance(base.value, dict):
            message = f"cannot extend `{entry.value}`: it holds no mapping of a spec's keys"
            raise SpecError(Problem(entry.at, message))
        return base


def _read(path: Path, host: HostFiles, problems: list[Problem]) -> LocatedNode:
    document = Document(str(path), read_text(host.announce_read(path)))
    host.exclude_from_copies(path)
    problems += document.problems
    return LocatedNode.of(document)


def _normalized_path(path: Path) -> Path:
    """`path` with `..` collapsed, unless a symbolic link would then lead to another folder."""
    short = Path(os.path.normpath(path))
    same_folder = os.path.realpath(short.parent) == os.path.realpath(path.parent)
    return short if same_folder else path
