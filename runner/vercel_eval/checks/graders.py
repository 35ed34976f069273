"""Runs a grader in a sandbox, with its own files and the agent's work in place."""

import posixpath
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager

from vercel_eval.checks.attempt_files import FILE_NAMES, contents, may_read_variables
from vercel_eval.checks.excuses import is_excused
from vercel_eval.checks.kind import Grader
from vercel_eval.checks.protocol import Evidence
from vercel_eval.checks.work import rendered
from vercel_eval.errors import Fault
from vercel_eval.programs import Witness
from vercel_eval.sandbox.channels import Output
from vercel_eval.sandbox.link import Declined
from vercel_eval.sandbox.session import MAX_TREE, File, Sandbox
from vercel_eval.spec.sources import Source
from vercel_eval.spec.templates import render_command, render_env
from vercel_eval.steps import files_of


class Obstructed(Exception):
    """What the agent left behind keeps the grader from starting, which fails the check."""


async def take(
    wanted: Mapping[str, Sequence[str]], sandboxes: Mapping[str, Sandbox], *, into: str
) -> None:
    """Make the `wanted` paths in the sandbox `into` copies of those in the sandboxes named."""
    for name, paths in wanted.items():
        for path in map(posixpath.normpath, paths):
            try:
                await _mirror(path, sandboxes[name], sandboxes[into])
            except Declined as error:
                if not error.missing:
                    raise Obstructed(
                        f"cannot take `{path}` from sandbox `{name}`: {error}"
                    ) from None


async def _mirror(path: str, source: Sandbox, target: Sandbox) -> None:
    # What the agent deleted must be gone here too. The `./` keeps a path from being an option.
    root = path if path.startswith("/") else f"./{path}"
    await target.run(["find", root, "!", "-path", "./.", "-delete"])
    for file, _, executable in await source.walk(path):
        await target.write([File(file, await source.read(file, MAX_TREE), executable)])


async def run_grader(
    grader: Grader, evidence: Evidence, timeout: float, missing_at_seed: Collection[str]
) -> Output:
    """Raises `Fault` if the grader needs a program that the sandbox never had."""
    sandbox = evidence.sandboxes[grader.sandbox].as_user(grader.user)
    env = await rendered(render_env, grader.env, evidence.scope)
    witness = Witness(await rendered(render_command, grader.run, evidence.scope), grader.files)
    async with _files_in_place(grader, evidence, sandbox) as paths:
        output = await sandbox.run(witness.argv, env=env | paths, timeout=timeout)

    task = "\n".join(each.message for each in evidence.transcript.entries if each.source == "user")
    tried = witness.tried(output, missing_at_seed)
    needed = [
        each for each in tried if not is_excused(each, witness.scripts, task, missing_at_seed)
    ]
    still_missing = await sandbox.missing(needed, env.get("PATH")) if needed else []
    if still_missing:
        program = still_missing[0]
        message = f"the grader's program `{program}` is missing, and was before the agent ran"
        guard = f"test -x {program}" if "/" in program else f"command -v {program}"
        raise Fault(f"{message}; if the agent is to supply it, begin with `{guard} &&`")
    return witness.unsigned(output)


@asynccontextmanager
async def _files_in_place(
    grader: Grader, evidence: Evidence, sandbox: Sandbox
) -> AsyncIterator[dict[str, str]]:
    """Write the files that the grader gets into new folders, and give the variables to them."""
    paths = {}
    folders = []
    try:
        if grader.files:
            folders.append(await sandbox.scratch())
            await _copy(grader.files, sandbox, folders[-1])
            paths["CHECK_FILES"] = folders[-1]
        if may_read_variables(grader):
            folders.append(await sandbox.scratch())
            # A spec that sets one of these variables itself keeps its own value.
            variables = FILE_NAMES.keys() - grader.env.keys() - sandbox.env.keys()
            paths |= await _write_attempt(contents(variables, evidence), sandbox, folders[-1])
    except Declined as error:
        if grader.needs_room:  # seed made sure that there was room before the agent ran
            raise Obstructed(f"the agent left no room for the grader's files: {error}") from None
    yield paths
    if folders:  # a later trial may get this sandbox
        await sandbox.run(["rm", "-rf", *folders])


async def _copy(files: Mapping[str, Source], sandbox: Sandbox, folder: str) -> None:
    for name, source in files.items():
        await sandbox.write(files_of(source, posixpath.join(folder, name)))


async def _write_attempt(
    by_variable: Mapping[str, bytes], sandbox: Sandbox, folder: str
) -> dict[str, str]:
    """Returns the path of each variable's file."""
    paths = {variable: posixpath.join(folder, FILE_NAMES[variable]) for variable in by_variable}
    await sandbox.write([File(paths[variable], data) for variable, data in by_variable.items()])
    return paths
