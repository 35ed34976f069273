"""`vercel-eval cleanup`."""

import sys

import anyio
import click

from vercel_eval.cli.options import backend_options
from vercel_eval.engine.reaper import reap
from vercel_eval.errors import Refusal
from vercel_eval.records.runs import all_runs, find_run
from vercel_eval.report.screen import Screen

_STYLES = {"removed": "green", "failed": "red"}


@click.command()
@click.argument("reference", metavar="[RUN]", required=False)
@backend_options
@click.option("--dry-run", is_flag=True, help="Only list what would be removed.")
def cleanup(reference: str | None, settings: dict[str, str], dry_run: bool) -> int:
    """Remove the sandboxes that RUN, or every finished or killed run, has left. Records stay.

    A run that is still going is never touched. With --backend, sandboxes are also looked for by their tags,
    which finds them when the records are gone.
    """
    screen = Screen(sys.stdout)
    runs, only = all_runs(), reference
    if reference == "":  # an unset shell variable must not mean every run
        raise Refusal("RUN is empty")
    if reference:
        try:
            runs = [find_run(reference)]
            only = runs[0].id
        except Refusal:
            if not settings:
                raise
            runs = []
    backends = [settings] if settings else [] if reference else [{"name": "local"}]

    async def work() -> list[str]:
        outcomes = []
        async for each in reap(runs, backends, only=only, dry_run=dry_run):
            outcomes.append(each.outcome)
            screen.line(
                (each.outcome, _STYLES.get(each.outcome, "")), f" {each.name}", each.reason and f": {each.reason}"
            )
        return outcomes

    outcomes = anyio.run(work)
    if not outcomes:
        screen.line("Nothing to remove.")
    return 3 if "failed" in outcomes else 0
