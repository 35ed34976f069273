"""Copies the agent's work into the sandbox of a grader."""

import posixpath
import stat
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from vercel_eval.sandbox.link import OperationFailed
from vercel_eval.sandbox.session import MAX_TREE, Entry, File, Sandbox

_PERMISSIONS = 0o777  # without setuid, which would lend the agent's program the grader's rights


async def _copy_paths(paths: Iterable[str], source: Sandbox, target: Sandbox) -> list[str]:
    """Make `paths` in `target` copies of those in `source`. Raises `OperationFailed`.

    Returns the links that were left out.
    """
    trees = {path: await _tree(source, path) for path in map(posixpath.normpath, paths)}
    entries = [entry for tree in trees.values() for entry in tree if entry.path != "."]
    folders = [entry for entry in entries if stat.S_ISDIR(entry.mode)]
    links = [entry for entry in entries if entry.link is not None]

    await target.remove(trees)  # what the agent deleted must be gone here too
    await target.write(File(entry.path, is_folder=True) for entry in folders)
    for entry in entries:
        if stat.S_ISREG(entry.mode):
            content = await source.read(entry.path, MAX_TREE)
            await target.write([File(entry.path, content, mode=entry.mode & _PERMISSIONS)])
    # Links go after the files, so that no file is written through one.
    await target.write(
        File(entry.path, link=_link_target(entry, source, target)) for entry in links
    )
    left_out = await _misleading_links(list(trees), source, target) if links else []
    if left_out:
        await target.remove(left_out)
    # A folder's mode goes last, since it may forbid writing.
    await target.write(
        File(entry.path, is_folder=True, mode=entry.mode & _PERMISSIONS) for entry in folders[::-1]
    )
    return left_out


async def _tree(sandbox: Sandbox, path: str) -> list[Entry]:
    try:
        return await sandbox.tree(path)
    except OperationFailed as error:
        if error.missing:
            return []
        raise OperationFailed(f"`{path}`: {error}") from None


def _link_target(entry: Entry, source: Sandbox, target: Sandbox) -> str | None:
    """A link that spells out one workspace's path gets the other's."""
    written = PurePosixPath(entry.link or "")
    is_in_workspace = written.is_relative_to(source.workspace)
    if is_in_workspace and not entry.path.startswith("/"):
        return str(target.workspace / written.relative_to(source.workspace))
    return entry.link


async def _misleading_links(paths: Sequence[str], source: Sandbox, target: Sandbox) -> list[str]:
    """The links that lead out of the copied `paths`, to other content than the agent had there.

    Such a link could pass off the grader's own expected output as the agent's work.
    """
    trees = [await _tree(target, path) for path in paths]
    copied = [tree[0].real_path for tree in trees if tree and tree[0].link is None]
    return [
        entry.path
        for tree in trees
        for entry in tree
        if not any(map(PurePosixPath(entry.real_path).is_relative_to, copied))
        and not await _has_same_content(entry.path, source, target)
    ]


async def _has_same_content(path: str, source: Sandbox, target: Sandbox) -> bool:
    try:
        return await source.read(path, MAX_TREE) == await target.read(path, MAX_TREE)
    except OperationFailed:
        return False
