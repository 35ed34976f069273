"""Finds the tasks below a folder, and gives each the path and the name of its spec."""

import os
from collections import deque
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from vercel_eval.spec.suite import is_hidden
from vercel_eval.text import digest

_MAX_NAME = 100  # the limit of a spec's `name`


class FoundTask(NamedTuple):
    folder: Path
    target: Path  # the file of its spec
    name: str  # of its spec, distinct among the tasks of one search


class Search(NamedTuple):
    tasks: list[FoundTask]
    unreadable: dict[Path, str]  # the folders that could not be listed, each with the cause


def find_tasks(root: Path, markers: Collection[str], output: Path) -> Search:
    """Find the folders that have a file named in `markers`: `root`, or those at any depth in it.

    Hidden folders and a task's own subfolders are not searched. The paths of the specs in
    `output` mirror those of the tasks in `root`.
    """
    tasks = []
    unreadable = {}
    searched = set()
    pending = deque([root])
    while pending:
        folder = pending.popleft()
        try:
            names = sorted(os.listdir(folder))
        except OSError as error:
            unreadable[folder] = f"cannot list {folder}: {error.strerror}"
            continue
        if any(marker in names for marker in markers):
            tasks.append(_found_task(folder, root, output))
        elif folder.resolve() not in searched:
            searched.add(folder.resolve())
            for path in (folder / name for name in names if not is_hidden(f"{name}/")):
                if not os.path.isdir(path):
                    continue
                # Links come last, so that a task is named by its own path if it has one.
                if not path.is_symlink():
                    pending.appendleft(path)
                elif not root.resolve().is_relative_to(path.resolve()):
                    pending.append(path)
    return Search(sorted(tasks), unreadable)


def _found_task(folder: Path, root: Path, output: Path) -> FoundTask:
    if folder == root:
        # `abspath` gives "." and ".." a name and, unlike `resolve`, keeps the name of a link.
        name = os.path.basename(os.path.abspath(folder))
    else:
        name = folder.relative_to(root).as_posix()
    target = output / f"{name}.yaml"
    if len(name) > _MAX_NAME:
        prefix = f"{digest(name)[:8]}…"
        name = prefix + name[len(prefix) - _MAX_NAME :]
    return FoundTask(folder, target, name)
