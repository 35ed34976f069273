"""The list of runs that `vercel-eval runs` prints."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from vercel_eval.analysis.results import result_of
from vercel_eval.analysis.statistics import count_statuses
from vercel_eval.errors import Refusal
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.types.results import RunStatus
from vercel_eval.report.terminal.screen import Screen, Span, status_span
from vercel_eval.text import clip

_TITLES = ("run", "status", "passed", "backend", "specs")
_MAX_SPECS = 60  # characters, so that a row fits on one line


class RunRow(Struct, frozen=True, kw_only=True):
    run: str
    status: RunStatus | Literal["unreadable"]
    backend: str | None = None
    specs: list[str] = []
    trials: int = 0
    passed: int = 0
    running: int = 0  # trials, which `trials` leaves out
    dir: str


def row_of(run: StoredRun) -> RunRow:
    """The run's row. A damaged run gets a row too, so that it does not hide other runs."""
    try:
        result = result_of(run)
    except Refusal:
        return RunRow(run=run.path.name, status="unreadable", dir=str(run.path))
    return RunRow(
        run=result.run,
        status=result.status,
        backend=result.backend,
        specs=[spec.name for spec in result.specs],
        trials=len(result.trials),
        passed=count_statuses(result.trials)["pass"],
        running=len(result.running or []),
        dir=str(run.path),
    )


def show_runs(screen: Screen, rows: Sequence[RunRow]) -> None:
    if not rows:
        screen.line("No runs yet.")
        return
    table: list[list[Span]] = [[(title, "bold") for title in _TITLES]]
    for row in rows:
        passed = f"{row.passed}/{row.trials}"
        if row.running:
            passed += f", {row.running} running"
        specs = clip(", ".join(row.specs), _MAX_SPECS)
        table.append([row.run, status_span(row.status), passed, row.backend or "", specs])
    screen.table(table)
