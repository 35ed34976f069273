"""`vercel-eval shell`."""

import os
import sys
import termios
import tty
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import anyio
import click
from anyio.to_thread import run_sync

from vercel_eval.backends.registry import client
from vercel_eval.cli.signals import exit_code, run_interruptibly
from vercel_eval.errors import Refusal
from vercel_eval.records.results import Record
from vercel_eval.records.runs import StoredRun, find_run
from vercel_eval.report.screen import Screen
from vercel_eval.sandbox.channels import Pipe
from vercel_eval.sandbox.session import Sandbox

_ON_A_TERMINAL = """
import os, pty, shutil, sys
shell = shutil.which("bash") or "sh"
status = pty.spawn(["sh", "-c", "stty cols $COLUMNS rows $LINES 2>/dev/null; exec " + shell])
sys.exit(os.WEXITSTATUS(status))
"""


def _kept(run: StoredRun, role: str, trial: str | None) -> Record:
    kept = [each for each in run.resources() if each["state"] == "kept"]
    matches = [each for each in kept if role in (each["role"], each["name"]) and trial in (None, each["trial"])]
    if len(matches) == 1:
        return matches[0]
    if not kept:
        raise Refusal("this run has no kept sandboxes; run with `--keep always` to keep those of a trial that passes")
    raise Refusal("choose one of: " + ", ".join(f"{each['role']} --trial {each['trial']}" for each in matches or kept))


@contextmanager
def _raw_terminal(wanted: bool) -> Iterator[None]:
    saved = termios.tcgetattr(0) if wanted else None
    try:
        if saved:
            tty.setraw(0)
        yield
    finally:
        if saved:
            termios.tcsetattr(0, termios.TCSADRAIN, saved)


async def _feed(pipe: Pipe) -> None:
    while True:
        with suppress(PermissionError):  # a regular file cannot be polled, and never blocks
            await anyio.wait_readable(0)
        if not (data := await run_sync(os.read, 0, 65536)):
            return await pipe.send_eof()
        await pipe.send(data)


async def _converse(sandbox: Sandbox, command: Sequence[str]) -> int:
    interactive = not command and os.isatty(0) and os.isatty(1)
    env = {}
    if interactive:
        columns, lines = os.get_terminal_size()
        command = ["python3", "-c", _ON_A_TERMINAL]
        env = {"TERM": os.environ.get("TERM", "xterm"), "COLUMNS": str(columns), "LINES": str(lines)}

    def show(stream: int, data: bytes) -> None:
        target = (sys.stdout if stream == 1 else sys.stderr).buffer
        target.write(data)
        target.flush()

    process = sandbox.start(command or ["sh"], env=env, raw=True, listener=show)
    with _raw_terminal(interactive):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_feed, process.pipe)
            async for chunk in process.pipe:
                show(1, chunk)
            tasks.cancel_scope.cancel()
    return (await process.wait()).exit_code or 0


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("reference", metavar="RUN")
@click.argument("role", metavar="SANDBOX")
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
@click.option("--trial", metavar="ID", help="Whose sandbox, where several trials were kept.")
def shell(reference: str, role: str, command: tuple[str, ...], trial: str | None) -> int:
    """Open a shell, or run COMMAND, in a kept sandbox. It has its files, but no services or secrets."""
    run = find_run(reference)
    name = _kept(run, role, trial)["name"]

    async def work(interrupt: anyio.CancelScope) -> int | None:
        code = None
        async with client(run.start["backend"]) as backend, anyio.create_task_group() as tasks:
            sandbox = None
            try:
                with interrupt:
                    await backend.start(name)
                    sandbox = await Sandbox.over(name, role, await backend.connect(name), tasks)
                    code = await _converse(sandbox, command)
            finally:
                with anyio.CancelScope(shield=True):
                    if sandbox:
                        await sandbox.link.aclose()
                    await backend.stop(name)
        return code

    code, signal = run_interruptibly(work, Screen(sys.stderr))
    return exit_code("interrupted", signal) if code is None else code
