"""`vercel-eval check`."""

import sys
from contextlib import closing
from pathlib import Path

import click

from vercel_eval.cli.options import backend_options, specs_argument, var_option
from vercel_eval.cli.output import print_json
from vercel_eval.cli.signals import exit_code, run_interruptibly
from vercel_eval.engine.context import Options
from vercel_eval.report.screen import Screen
from vercel_eval.review.proof import prove
from vercel_eval.review.proof_view import Rounds, show_proof
from vercel_eval.spec.suite import load_all


@click.command()
@specs_argument
@backend_options
@var_option
@click.option("--case", "cases", metavar="ID", multiple=True, help="Check only this case.")
@click.option("--jobs", type=click.IntRange(1), metavar="N", help="Trials at once. The default suits the backend.")
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON on stdout; all else goes to stderr.")
def check(
    paths: tuple[Path, ...],
    settings: dict[str, str],
    overrides: dict[str, str],
    cases: tuple[str, ...],
    jobs: int | None,
    as_json: bool,
) -> int:
    """Find out whether an eval measures anything.

    Its plan must pass, twice; doing nothing must fail; and damaged plans should. A SPEC may be a folder.
    """
    specs = load_all(paths, overrides)
    options = Options(backend={"name": "local", **settings}, cases=cases, jobs=jobs)
    aside = Screen(sys.stderr)
    with closing(Rounds(aside)) as progress:
        proof, signal = run_interruptibly(lambda interrupt: prove(specs, options, progress, interrupt), aside)
    show_proof(aside if as_json else Screen(sys.stdout), proof)
    if as_json:
        print_json(proof)
    return exit_code(proof["status"], signal)
