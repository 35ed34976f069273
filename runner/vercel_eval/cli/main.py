"""The `vercel-eval` command, and the one place where errors become exit codes."""

import gc
import os
import pkgutil
import sys
from typing import NoReturn

import click

from vercel_eval.cli.common import streams
from vercel_eval.errors import Fault, Refusal, SpecError, explain, first_cause
from vercel_eval.report.terminal.problems import show_problems
from vercel_eval.report.terminal.screen import Screen
from vercel_eval.version import __version__

_EXIT_BAD_INPUT = 2
_EXIT_BROKEN = 3
_EXIT_INTERRUPTED = 130

# Each command as MODULE:FUNCTION. Modules are imported on demand, so that a command pays only for
# what it uses.
COMMANDS = {
    "run": "run:run",
    "agents": "agents:agents",
    "validate": "specs:validate",
    "check": "check:check",
    "tools": "explore:tools",
    "plan": "show:plan",
    "pin": "pin:pin",
    "diff": "diff:diff",
    "expand": "specs:expand",
    "init": "init:init",
    "import": "importing:import_",
    "schema": "specs:schema",
    "runs": "show:runs",
    "show": "show:show",
    "report": "report:report",
    "compare": "compare:compare",
    "regrade": "regrade:regrade",
    "shell": "shell:shell",
    "doctor": "doctor:doctor",
    "cleanup": "cleanup:cleanup",
    "completion": "main:completion",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = pkgutil.resolve_name(f"vercel_eval.cli.{COMMANDS[cmd_name]}")
        return command


@click.group(
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="vercel-eval")
def cli() -> None:
    """Run an agent eval from one YAML file.

    Exit codes: 0 pass; 1 the agent fell short; 2 bad spec, flag or credentials; 3 a phase broke;
    130 or 143 interrupted.
    """


def _report_error(raised: Exception) -> int:
    """Print an error that ended a command, and return its exit code."""
    screen = Screen(sys.stderr)
    error = first_cause(raised)
    match error:
        case click.ClickException():
            error.show()
            return _EXIT_BAD_INPUT
        case click.Abort():
            return _EXIT_INTERRUPTED
        case SpecError():
            show_problems(screen, error.problems)
            return _EXIT_BAD_INPUT
        case Refusal() | Fault() | OSError():
            first, _, rest = explain(error).partition("\n")
            screen.line(("error: ", "red"), first)
            screen.block(rest, "  | ")
            return _EXIT_BAD_INPUT if isinstance(error, Refusal) else _EXIT_BROKEN
    # This is a bug in the runner. Python would exit with 1, which means that the agent fell short.
    sys.excepthook(type(raised), raised, raised.__traceback__)
    return _EXIT_BROKEN


def _run_command() -> int:
    try:
        code = int(cli.main(prog_name="vercel-eval", standalone_mode=False) or 0)
    except Exception as error:
        return _report_error(error)
    problem = streams.stdout_problem()
    if problem:
        Screen(sys.stderr).line(("warning: ", "yellow"), problem)
    return code


def main() -> NoReturn:
    gc.set_threshold(50_000)  # collect rarely: imports make many objects and no garbage
    streams.install_safe_streams()
    code = _run_command()
    gc.freeze()  # skips the garbage collection at exit, which would walk every module
    sys.exit(code)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a completion script. For bash, add to ~/.bashrc:
    eval "$(vercel-eval completion bash)".
    """
    # When this variable is set, Click prints the script and exits instead of running a command.
    os.environ["_VERCEL_EVAL_COMPLETE"] = f"{shell}_source"
    try:
        context.find_root().command.main([], prog_name="vercel-eval")
    finally:
        streams.require_stdout_written()
