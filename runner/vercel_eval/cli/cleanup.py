"""`vercel-eval cleanup`."""

import sys
from collections.abc import AsyncIterator

import anyio
import click

from vercel_eval.backends.protocol import Settings
from vercel_eval.cli.common.options import backend_options
from vercel_eval.errors import Refusal
from vercel_eval.execution.cleanup import CleanupOutcome, clean_up
from vercel_eval.records.store.runs import all_runs, find_run
from vercel_eval.report.terminal.screen import Screen

_STYLES = {"removed": "green", "failed": "red"}


@click.command()
@click.argument("reference", metavar="[RUN]", required=False)
@backend_options
@click.option("--dry-run", is_flag=True, help="Only list what would be removed.")
def cleanup(reference: str | None, settings: dict[str, str], dry_run: bool) -> int:
    """Remove the sandboxes that RUN, or every finished or killed run, has left. Records stay.

    A run that is still going is never touched. With --backend, sandboxes are also looked for by
    their tags, which finds them when the records are gone.
    """
    if reference == "":  # an unset shell variable must not mean every run
        raise Refusal("RUN is empty")
    if reference is None:
        backend = settings or {"name": "local"}
        outcomes = clean_up(all_runs(), [backend], only=None, dry_run=dry_run)
    else:
        outcomes = _clean_up_one_run(reference, settings, dry_run)
    return anyio.run(_show, Screen(sys.stdout), outcomes)


def _clean_up_one_run(
    reference: str, settings: Settings, dry_run: bool
) -> AsyncIterator[CleanupOutcome]:
    backends = [settings] if settings else []
    try:
        run = find_run(reference)
    except Refusal:
        if not backends:
            raise
        # The records are gone or on another machine, but the backend may know the run's id.
        return clean_up([], backends, only=reference, dry_run=dry_run)
    return clean_up([run], backends, only=run.id, dry_run=dry_run)


async def _show(screen: Screen, outcomes: AsyncIterator[CleanupOutcome]) -> int:
    """Print each outcome as it comes, and return the exit code."""
    statuses = set()
    async for outcome in outcomes:
        statuses.add(outcome.status)
        style = _STYLES.get(outcome.status, "")
        reason = f": {outcome.reason}" if outcome.reason else ""
        screen.line((outcome.status, style), f" {outcome.name}", reason)
    if not statuses:
        screen.line("Nothing to remove.")
    return 3 if "failed" in statuses else 0
