"""`vercel-eval tools` and `shell --live`, which deploy a spec for its author to explore."""

import sys
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from vercel_eval.authoring.live_shell import HELP, LiveShell
from vercel_eval.authoring.single_trial import run_with_hooks, single_case_spec
from vercel_eval.authoring.tools import ToolListingHooks, format_listing, without_scoring
from vercel_eval.cli.common.attach import attach
from vercel_eval.cli.common.options import backend_options, var_option
from vercel_eval.cli.common.output import print_json
from vercel_eval.cli.common.signals import exit_code, run_interruptibly
from vercel_eval.cli.common.streams import require_stdout_written
from vercel_eval.errors import Refusal
from vercel_eval.execution.options import Options
from vercel_eval.records.types.invocation import Flags, Invocation
from vercel_eval.report.terminal.progress import BuildProgress
from vercel_eval.report.terminal.result import show_result
from vercel_eval.report.terminal.screen import Screen
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.spec.model import Spec
from vercel_eval.spec.suite import load_all
from vercel_eval.text import suggest

_case_option = click.option("--case", metavar="ID", help="The case to deploy. Default: the first.")


@click.command()
@click.argument("path", metavar="SPEC", type=click.Path(path_type=Path))
@backend_options
@var_option
@_case_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with each tool's schema.")
def tools(
    path: Path, settings: dict[str, str], overrides: dict[str, str], case: str | None, as_json: bool
) -> int:
    """Deploy and seed SPEC, and list the tools that its agent gets."""
    options = _options(settings, case)
    spec = without_scoring(single_case_spec(load_all([path], overrides), options))
    lister = ToolListingHooks()
    code = _deploy_with_hooks(spec, replace(options, hooks=lister))
    if code or lister.listing is None:
        return code
    if as_json:
        print_json(lister.listing)
    else:
        for line in format_listing(lister.listing):
            Screen(sys.stdout).line(line)
    require_stdout_written()
    return 0


@click.command("shell", context_settings={"ignore_unknown_options": True})
@click.argument("path", metavar="SPEC", type=click.Path(path_type=Path))
@click.argument("words", metavar="[SANDBOX] [-- COMMAND...]", nargs=-1, type=click.UNPROCESSED)
@click.option("--live", is_flag=True, expose_value=False, help="Selects this form of `shell`.")
@backend_options
@var_option
@_case_option
@click.pass_obj
def live_shell(
    words_after_dashes: int,
    path: Path,
    words: tuple[str, ...],
    settings: dict[str, str],
    overrides: dict[str, str],
    case: str | None,
) -> int:
    """Open a shell, or run COMMAND, in the seeded world of SPEC.

    It is in the agent's sandbox unless you name another. The tools can be called there, and the
    checks tried.
    """
    has_sandbox_argument = len(words) > words_after_dashes
    command = words[1:] if has_sandbox_argument else words
    options = _options(settings, case)
    spec = single_case_spec(load_all([path], overrides), options)
    name = words[0] if has_sandbox_argument else spec.agent.sandbox
    if name not in spec.sandboxes:
        raise Refusal(f"there is no sandbox `{name}`; {suggest(name, spec.sandboxes)}")

    async def enter(sandbox: Sandbox) -> int:
        if not command:
            Screen(sys.stderr).line(f"You are in sandbox `{name}`. Nothing is kept when you exit.")
            Screen(sys.stderr).block(HELP, "")
        return await attach(sandbox, command)

    shell = LiveShell(name, enter)
    return _deploy_with_hooks(spec, replace(options, hooks=shell)) or shell.code or 0


def _options(settings: dict[str, str], case: str | None) -> Options:
    invocation = Invocation(flags=Flags(cases=(case,) if case else ()))
    return Options(backend={"name": "local", **settings}, invocation=invocation)


def _deploy_with_hooks(spec: Spec, options: Options) -> int:
    """Deploy and seed `spec`, and run `options.hooks` in place of the agent.

    Returns the exit code, which is 0 unless a phase broke or the command was interrupted.
    """
    stderr = Screen(sys.stderr)
    with closing(BuildProgress(stderr)) as progress:
        result, signal = run_interruptibly(partial(run_with_hooks, spec, options, progress), stderr)
    if result.status == "error":
        show_result(stderr, result, Path(result.dir))
    return exit_code(result.status, signal)
