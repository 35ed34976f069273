"""Chooses the folder of a new solution, and lists it in the spec's own text."""

import glob
import os
import re
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from vercel_eval.errors import SpecError
from vercel_eval.spec.cases.solutions import folder_patterns
from vercel_eval.spec.extends import read_extended
from vercel_eval.spec.host.files import HostFiles
from vercel_eval.spec.suite import looks_like_a_spec, without_bases
from vercel_eval.spec.yaml.document import Document
from vercel_eval.spec.yaml.nodes import LocatedNode
from vercel_eval.text import slug


class Placement(NamedTuple):
    folder: Path
    pattern: str | None  # what the spec must add under `solutions`, if nothing there covers it


def place_solution(spec: Path, name: str) -> Placement:
    """`solutions/NAME` beside the spec, unless a pattern of another spec would match that too."""
    beside = filter(looks_like_a_spec, sorted(spec.parent.glob("*.y*ml")))
    others = [each for each in without_bases(beside) if not each.samefile(spec)]
    parent = spec.parent / "solutions"
    is_shared = bool(others)
    if any(_covers(other, parent / name, unless_from=spec) for other in others):
        parent = spec.parent / f"solutions-{slug(spec.stem)}"
        is_shared = False
    folder = parent / name
    if _covers(spec, folder):
        return Placement(folder, None)
    has_other_folders = any(glob.iglob("*/", root_dir=parent))
    return Placement(folder, f"{parent.name}/{name if is_shared or has_other_folders else '*'}")


def _covers(spec: Path, folder: Path, unless_from: Path | None = None) -> bool:
    """Whether a pattern of `spec` matches `folder`, apart from those in the base `unless_from`."""
    try:
        merged = read_extended(spec, HostFiles(spec), []).merged
    except SpecError:
        return False
    for file, pattern in folder_patterns(merged.find("solutions")):
        if unless_from and file.samefile(unless_from):
            continue
        wanted = Path(os.path.normpath(Path(glob.escape(str(file.parent.resolve())), pattern)))
        found = folder.parents[1].resolve().joinpath(*folder.parts[-2:])
        is_as_deep = len(found.parts) == len(wanted.parts)
        if is_as_deep and all(map(fnmatchcase, found.parts, wanted.parts)):
            return True
    return False


def with_pattern(content: bytes, pattern: str) -> bytes | None:
    """A spec's file with one more entry under `solutions`, and with all else as it was.

    None if adding lines cannot do that, as in a spec that is written as JSON.
    """
    with suppress(SpecError, UnicodeDecodeError):
        text = content.decode()
        before = _parsed(text)
        listed = before.data.get("solutions", [])
        wanted = before.data | {"solutions": [*listed, {"folders": pattern}]}
        edited = _with_line(text, LocatedNode.of(before), f"- folders: {pattern}")
        after = _parsed(edited)
        if after.data == wanted and not after.problems:
            return edited.encode()
    return None


def _parsed(text: str) -> Document:
    return Document("", text.removeprefix("\ufeff"))


def _with_line(text: str, spec: LocatedNode, entry: str) -> str:
    newline = "\r\n" if "\r\n" in text else "\n"
    lines = text.removesuffix(newline).split(newline)
    listed = spec.find("solutions")
    if listed is None:
        return newline.join([*lines, "", "solutions:", f"  {entry}", ""])
    starts = {key: spec.document.locate((key,), key=True).line - 1 for key in spec.entries}
    start = starts["solutions"]
    end = min((each for each in starts.values() if each > start), default=len(lines))
    while end > start + 1 and re.fullmatch(r"\s*|#.*", lines[end - 1]):
        end -= 1
    dashes = (re.match(r" *(?=-)", line) for line in lines[start + 1 : end])
    indent = next((found[0] for found in dashes if found), "  ")
    if not listed.items:
        lines[start] = re.sub(r" *\[ *\]", "", lines[start], count=1)
    return newline.join([*lines[:end], indent + entry, *lines[end:], ""])
