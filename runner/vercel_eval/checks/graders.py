"""Runs a grader in a sandbox, with its own files and the agent's work in place."""

import posixpath
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

from vercel_eval.checks.attempt_files import _ATTEMPT_FILE_NAMES, attempt_file_contents
from vercel_eval.checks.kinds.base import Grader
from vercel_eval.checks.protocol import Evidence
from vercel_eval.checks.take import _copy_paths
from vercel_eval.checks.workers.offload import render_off_loop
from vercel_eval.sandbox.channels import Output
from vercel_eval.sandbox.link import OperationFailed
from vercel_eval.sandbox.session import File, Sandbox
from vercel_eval.spec.templates.rendering import render_command, render_env
from vercel_eval.steps import files_to_upload, strict_script


class GraderBlocked(Exception):
    """What the agent left behind keeps the grader from starting, which fails the check."""


async def copy_agent_work(grader: Grader, sandboxes: Mapping[str, Sandbox]) -> list[str]:
    """Returns the links that were left out."""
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
        return await sandbox.run(argv, env=env | paths, timeout=timeout)


@asynccontextmanager
async def _files_in_place(
    grader: Grader, evidence: Evidence, sandbox: Sandbox
) -> AsyncIterator[dict[str, str]]:
    """Write the files that the grader gets into a new folder, and give the variables to them."""
    # A spec that sets one of these variables itself keeps its own value.
    variables = _ATTEMPT_FILE_NAMES.keys() - grader.env.keys() - sandbox.env.keys()
    try:
        folder = await sandbox.scratch()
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
        await sandbox.remove([folder])  # the agent may have another turn, or the sandbox a trial
