"""Runs a `command` check's grader in a sandbox.

First the agent's work is copied there, with the grader's own files, the answer and the trajectory.
"""

import posixpath
import stat
from collections.abc import AsyncIterator, Collection, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import PurePosixPath

from vercel_eval.checks.kinds.base import Grader
from vercel_eval.checks.protocol import Evidence
from vercel_eval.records.codec import to_json
from vercel_eval.records.redaction import Redactor
from vercel_eval.records.types.trajectory import to_trajectory
from vercel_eval.records.types.transcript import Transcript
from vercel_eval.sandbox.channels import Output
from vercel_eval.sandbox.link import OperationFailed
from vercel_eval.sandbox.session import MAX_TREE, Entry, File, Sandbox
from vercel_eval.spec.templates.rendering import render_command, render_env
from vercel_eval.steps import files_to_upload, run_command, strict_script
from vercel_eval.text import as_text
from vercel_eval.workers.offload import render_off_loop

_PERMISSIONS = 0o777  # without setuid, which would lend the agent's program the grader's rights


RESPONSE_FILE = "RESPONSE_FILE"
TRAJECTORY_FILE = "TRAJECTORY_FILE"
_ATTEMPT_FILE_NAMES = {RESPONSE_FILE: "response.txt", TRAJECTORY_FILE: "trajectory.json"}


class GraderBlocked(Exception):
    """Something that the agent left prevents the grader from starting, which fails the check."""


async def copy_agent_work(grader: Grader, sandboxes: Mapping[str, Sandbox]) -> list[str]:
    """Copy the paths in `take` to the grader's sandbox. Returns the links that were left out."""
    left_out = []
    for name, paths in grader.take.items():
        try:
            left_out += await _copy_paths(paths, sandboxes[name], sandboxes[grader.sandbox])
        except OperationFailed as error:
            raise GraderBlocked(f"cannot take the work from sandbox `{name}`: {error}") from None
    return left_out


async def run_grader(grader: Grader, evidence: Evidence, timeout: float) -> Output:
    sandbox = evidence.sandboxes[grader.sandbox].as_user(grader.user)
    env = await render_off_loop(render_env, grader.env, evidence.scope)
    if isinstance(grader.run, str):
        argv = strict_script(grader.run)
    else:
        argv = await render_off_loop(render_command, grader.run, evidence.scope)
    async with _files_in_place(grader, evidence, sandbox) as paths:
        return await run_command(sandbox, argv, env=env | paths, timeout=timeout)


@asynccontextmanager
async def _files_in_place(
    grader: Grader, evidence: Evidence, sandbox: Sandbox
) -> AsyncIterator[dict[str, str]]:
    """Write the grader's files into a new folder, and yield the variables that point to them."""
    # A spec that sets one of these variables itself keeps its own value.
    variables = _ATTEMPT_FILE_NAMES.keys() - grader.env.keys() - sandbox.env.keys()
    try:
        folder = await sandbox.make_scratch_folder()
        paths = {
            variable: posixpath.join(folder, _ATTEMPT_FILE_NAMES[variable])
            for variable in variables
        }
        files = [
            File(paths[name], data)
            for name, data in attempt_file_contents(variables, evidence).items()
        ]
        for name, source in grader.files.items():
            paths["CHECK_FILES"] = posixpath.join(folder, "files")
            files += files_to_upload(source, posixpath.join(paths["CHECK_FILES"], name))
        await sandbox.write(files)
    except OperationFailed as error:  # seed made sure that there was room before the agent ran
        raise GraderBlocked(f"the agent left no room for the grader's files: {error}") from None
    yield paths
    with suppress(OperationFailed):
        await sandbox.remove([folder])  # a later turn or trial must not find the files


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
    # Links are written after the files, so that no file is written through a link.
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
    """The link's target, with the source's workspace path replaced by the target's."""
    written = PurePosixPath(entry.link or "")
    is_in_workspace = written.is_relative_to(source.workspace)
    if is_in_workspace and not entry.path.startswith("/"):
        return str(target.workspace / written.relative_to(source.workspace))
    return entry.link


async def _misleading_links(paths: Sequence[str], source: Sandbox, target: Sandbox) -> list[str]:
    """The links that lead out of the copied `paths` to content that differs from the agent's.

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


def attempt_file_contents(variables: Collection[str], evidence: Evidence) -> dict[str, bytes]:
    """What the file of each of `variables` holds.

    Secrets are masked as in the records, so that none enters a sandbox that was not given it.
    """
    redactor = Redactor(evidence.scope.get("secrets", {}))
    texts = {}
    if RESPONSE_FILE in variables:
        texts[RESPONSE_FILE] = redactor.text(evidence.last_answer)
    if TRAJECTORY_FILE in variables:
        conversation = _without_reasoning(evidence.transcript.without_sent())
        trajectory = to_trajectory(conversation, session="grading")
        texts[TRAJECTORY_FILE] = as_text(to_json(redactor.value(trajectory)))
    # `backslashreplace` writes a lone surrogate as its JSON escape.
    return {name: text.encode(errors="backslashreplace") for name, text in texts.items()}


def _without_reasoning(transcript: Transcript) -> Transcript:
    entries = [replace(entry, reasoning="") for entry in transcript.entries]
    return replace(transcript, entries=entries, user_reasoning="")
