"""`vercel-eval check`."""

import sys
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import click

from vercel_eval.audit.output.markdown import as_markdown
from vercel_eval.audit.output.terminal import show_audit
from vercel_eval.audit.playing.rounds import AuditOptions, audit
from vercel_eval.cli.common.options import (
    backend_options,
    format_option,
    jobs_option,
    no_models_option,
    specs_argument,
    var_option,
)
from vercel_eval.cli.common.output import print_json, write_stdout
from vercel_eval.cli.common.signals import exit_code, run_interruptibly
from vercel_eval.diff.pairing import changed_specs_at
from vercel_eval.execution.options import Options
from vercel_eval.records.types.invocation import Flags, Invocation
from vercel_eval.report.terminal.progress import QuietProgress
from vercel_eval.report.terminal.screen import Screen
from vercel_eval.spec.suite import load_all


@click.command()
@specs_argument
@backend_options
@var_option
@click.option("--case", "cases", metavar="ID", multiple=True, help="Check only this case.")
@click.option("--tag", "tags", metavar="TAG", multiple=True, help="Check only what has this tag.")
@click.option("--all", "all_cases", is_flag=True, help="Try the cheats in every case.")
@click.option(
    "--base", metavar="REV", help="Lead with the verdicts that differ from this revision's."
)
@click.option("--with", "agent", metavar="AGENT", help="Also ask this real agent to cheat.")
@click.option(
    "--agents",
    "agents_file",
    type=click.Path(dir_okay=False, resolve_path=True),
    metavar="FILE",
    help="A file with named agents, for --with.",
)
@click.option(
    "--allow-unisolated", is_flag=True, help="Let that agent run commands without isolation."
)
@no_models_option
@jobs_option
@format_option
@click.option(
    "--json",
    "as_json",
    is_flag=True,
    help="Print the findings as JSON on stdout; all else goes to stderr.",
)
def check(
    paths: tuple[Path, ...],
    settings: dict[str, str],
    overrides: dict[str, str],
    all_cases: bool,
    base: str | None,
    agent: str | None,
    output_format: str,
    as_json: bool,
    **flags: Any,
) -> int:
    """Find out whether an eval measures anything.

    Its plan must pass, every time. Each solution must get its verdict. Doing nothing must fail,
    and so must a range of cheats. A SPEC may be a folder.
    """
    specs = load_all(paths, overrides)
    invocation = Invocation(
        paths=[str(path.absolute()) for path in paths],
        flags=Flags(overrides=overrides, **flags),
        is_check=True,
    )
    options = Options(backend={"name": "local", **settings}, invocation=invocation)
    stderr = Screen(sys.stderr)
    with ExitStack() as stack:
        bases = (
            {}
            if base is None
            else stack.enter_context(changed_specs_at(base, paths, specs, overrides))
        )
        if base is not None:
            stderr.line(f"--base: {len(bases)} of {len(specs)} specs have another version there")
        audit_options = AuditOptions(all_cases=all_cases, agent=agent, revision=base, bases=bases)
        progress = stack.enter_context(closing(QuietProgress(stderr)))
        report, signal = run_interruptibly(
            lambda interrupt: audit(specs, options, audit_options, progress, interrupt), stderr
        )
    if as_json or output_format == "json":
        show_audit(stderr, report)
        print_json(report)
    elif output_format == "markdown":
        show_audit(stderr, report)
        write_stdout(as_markdown(report))
    else:
        show_audit(Screen(sys.stdout), report)
    return exit_code(report.status, signal)
