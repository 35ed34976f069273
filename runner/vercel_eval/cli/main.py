"""The `vercel-eval` command, and the one place where errors become exit codes."""

import gc
import os
import pkgutil
import sys
from typing import NoReturn

import click

from vercel_eval.errors import Fault, Refusal, SpecError, explain, first_cause
from vercel_eval.report.problems import show_problems
from vercel_eval.report.screen import Screen
from vercel_eval.version import __version__

# Imported on demand, so that each command pays only for what it uses.
COMMANDS = {
    "run": "run:run",
    "validate": "authoring:validate",
    "check": "check:check",
    "diff": "diff:diff",
    "init": "authoring:init",
    "import": "importing:import_",
    "schema": "authoring:schema",
    "runs": "reading:runs",
    "show": "reading:show",
    "report": "report:report",
    "compare": "compare:compare",
    "regrade": "regrade:regrade",
    "shell": "shell:shell",
    "doctor": "doctor:doctor",
    "cleanup": "cleanup:cleanup",
    "completion": "completion:completion",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return pkgutil.resolve_name(f"vercel_eval.cli.{COMMANDS[cmd_name]}") if cmd_name in COMMANDS else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="vercel-eval")
def cli() -> None:
    """Run an agent eval from one YAML file.

    Exit codes: 0 pass; 1 the agent fell short; 2 bad spec, flag or credentials; 3 a phase broke;
    130 or 143 interrupted.
    """


def _exit_code() -> int:
    screen = Screen(sys.stderr)
    try:
        return int(cli.main(prog_name="vercel-eval", standalone_mode=False) or 0)
    except Exception as wrapped:
        match error := first_cause(wrapped):
            case click.ClickException():
                error.show()
                return 2
            case click.Abort():
                return 130
            case SpecError():
                show_problems(screen, error.problems)
                return 2
            case Refusal() | Fault() | OSError():
                first, _, rest = explain(error).partition("\n")
                screen.line(("error: ", "red"), first)
                screen.block(rest, "  | ")
                return 2 if isinstance(error, Refusal) else 3
        # A bug of ours. Python's own exit code for that is 1, which would blame the agent.
        sys.excepthook(type(wrapped), wrapped, wrapped.__traceback__)
        return 3


def main() -> NoReturn:
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    code = _exit_code()
    try:
        sys.stdout.flush()
    except OSError:  # the reader has gone, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    gc.freeze()  # spares the exit a last walk over every module
    sys.exit(code)
