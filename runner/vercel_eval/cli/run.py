"""`vercel-eval run`."""

import json
import sys
from contextlib import closing
from pathlib import Path

import click

from vercel_eval.cli.options import backend_options, load_all, specs_argument, var_option
from vercel_eval.cli.signals import run_interruptibly
from vercel_eval.engine.context import Options
from vercel_eval.engine.run import execute
from vercel_eval.report.progress import Progress
from vercel_eval.report.screen import Screen
from vercel_eval.report.terminal import show_result

EXIT_CODES = {"pass": 0, "fail": 1, "error": 3}


@click.command()
@specs_argument
@backend_options
@click.option(
    "--agent",
    "agents",
    metavar="NAME",
    multiple=True,
    help="plan, nop, command, a2a or model:PROVIDER:NAME. Default: the spec's own.",
)
@click.option("--allow-unisolated", is_flag=True, help="Let a real agent run commands without isolation.")
@var_option
@click.option("--trials", type=click.IntRange(1), metavar="N", help="Repeats of each case.")
@click.option("--jobs", type=click.IntRange(1), metavar="N", help="Trials at once. The default suits the backend.")
@click.option(
    "--keep",
    type=click.Choice(["failed", "never", "always"]),
    default="failed",
    show_default=True,
    help="Which trials' sandboxes are stopped and kept for `shell`.",
)
@click.option("--output", type=click.Path(path_type=Path), metavar="DIR", help="A new or empty folder for the records.")
@click.option("--json", "as_json", is_flag=True, help="Print result.json alone on stdout; all else goes to stderr.")
def run(
    paths: tuple[Path, ...],
    settings: dict[str, str],
    agents: tuple[str, ...],
    overrides: dict[str, str],
    trials: int | None,
    jobs: int | None,
    allow_unisolated: bool,
    keep: str,
    output: Path | None,
    as_json: bool,
) -> int:
    """Run specs through build, deploy, seed, run, grade, verify and cleanup."""
    specs = load_all(paths, overrides)
    options = Options(
        backend={"name": "local", **settings},
        agents=agents,
        trials=trials,
        jobs=jobs,
        allow_unisolated=allow_unisolated,
        keep=keep,
        output=output,
    )
    screen = Screen(sys.stderr if as_json else sys.stdout)
    with closing(Progress(screen)) as progress:
        result, signal = run_interruptibly(lambda interrupt: execute(specs, options, progress, interrupt), screen)
    show_result(screen, result, Path(result["dir"]))
    if as_json:
        print(json.dumps(result, indent=2))
    return 128 + (signal or 2) if result["status"] == "interrupted" else EXIT_CODES[result["status"]]
