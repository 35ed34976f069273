"""`vercel-eval shell`."""

import sys
from itertools import takewhile
from typing import Any

import anyio
import click

from vercel_eval.backends.registry import client
from vercel_eval.cli.common.attach import attach
from vercel_eval.cli.common.signals import exit_code, run_interruptibly
from vercel_eval.cli.common.streams import require_stdout_written
from vercel_eval.errors import Refusal
from vercel_eval.records.store.runs import find_run
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.types.resources import Resource
from vercel_eval.report.terminal.screen import Screen
from vercel_eval.sandbox.agent_prefix import EXPORT_AGENT_PROGRAMS
from vercel_eval.sandbox.session import Sandbox


class _ShellCommand(click.Command):
    """Dispatches `shell --live` to a command of its own.

    Plain `shell` thus has none of the options of `--live`, which it would take out of COMMAND.
    """

    def make_context(
        self,
        info_name: str | None,
        args: list[str],
        parent: click.Context | None = None,
        **extra: Any,
    ) -> click.Context:
        if "--live" not in takewhile(lambda word: word != "--", args):
            return super().make_context(info_name, args, parent, **extra)
        from vercel_eval.cli.explore import live_shell

        words_after = len(args) - args.index("--") - 1 if "--" in args else 0
        return live_shell.make_context(info_name, args, parent, obj=words_after, **extra)


@click.command(cls=_ShellCommand, context_settings={"ignore_unknown_options": True})
@click.argument("reference", metavar="RUN")
@click.argument("role", metavar="SANDBOX")
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
@click.option("--trial", metavar="ID", help="Whose sandbox, where several trials were kept.")
def shell(reference: str, role: str, command: tuple[str, ...], trial: str | None) -> int:
    """Open a shell, or run COMMAND, in a kept sandbox. It has its files, but no services or
    secrets.

    `shell SPEC --live [SANDBOX]` is in a newly seeded world instead, with its services running.
    """
    run = find_run(reference)
    name = _find_kept(run, role, trial).name

    async def work(interrupt: anyio.CancelScope) -> int | None:
        """Returns the command's exit code, or None if it was interrupted."""
        code = None
        async with client(run.backend) as backend, anyio.create_task_group() as tasks:
            sandbox = None
            try:
                with interrupt:
                    await backend.start(name)
                    connection = await backend.connect(name)
                    sandbox = await Sandbox.connect(name, role, connection, tasks)
                    sandbox.env |= await _agent_variables(sandbox)
                    code = await attach(sandbox, command)
            finally:
                with anyio.CancelScope(shield=True):
                    if sandbox:
                        await sandbox.link.aclose()
                    await backend.stop(name)
        return code

    code, signal = run_interruptibly(work, Screen(sys.stderr))
    if code is None:
        return exit_code("interrupted", signal)
    require_stdout_written()
    return code


async def _agent_variables(sandbox: Sandbox) -> dict[str, str]:
    """The variables that make an installed agent's programs available, if the sandbox has one."""
    show = """[ -d "$AGENT_PREFIX" ] && printf '%s\\0%s' "$AGENT_PREFIX" "$PATH" """
    output = await sandbox.run(["sh", "-c", f"{EXPORT_AGENT_PROGRAMS}; {show}"])
    prefix, found, path = output.stdout.partition("\0")
    return {"AGENT_PREFIX": prefix, "PATH": path} if found else {}


def _find_kept(run: StoredRun, role: str, trial: str | None) -> Resource:
    """The one kept sandbox whose name in the spec, or on the backend, is `role`."""
    kept = [resource for resource in run.resources() if resource.state == "kept"]
    if not run.resources():
        raise Refusal(
            "this run created no sandbox, as nothing used one; `shell SPEC --live` opens a new one"
        )
    if not kept:
        raise Refusal(
            "this run has no kept sandboxes; "
            "run with `--keep always` to keep those of a trial that passes"
        )
    matches = [resource for resource in kept if role in (resource.role, resource.name)]
    if trial is not None:
        matches = [resource for resource in matches if resource.trial == trial]
    if len(matches) == 1:
        return matches[0]
    choices = [f"{resource.role} --trial {resource.trial}" for resource in matches or kept]
    raise Refusal("choose one of: " + ", ".join(choices))
