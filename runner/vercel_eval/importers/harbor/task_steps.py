"""Reads a task's `[[steps]]`, with their artifacts, health checks and solutions.

A task without `[[steps]]` counts as a single step with no settings.
"""

import math
import shlex
from pathlib import Path
from typing import NamedTuple

from vercel_eval.importers.conversion import SpecPart, without_empty
from vercel_eval.importers.harbor.conversion import HarborConversion, shell_script
from vercel_eval.importers.harbor.table import Table
from vercel_eval.json_types import Json


class TaskStep(NamedTuple):
    """One step of a Harbor task, which becomes one turn of the conversation."""

    task: Table  # all of task.toml
    own: Table  # the step's entry in `[[steps]]`
    folder: Path
    turn: int | None  # None if the task has no steps

    def setting(self, section: str, key: str, *kinds: type) -> Json:
        """Return the step's own value in `[agent]` or `[verifier]`, or else the task's."""
        of_task = self.task.table(section).get(key, *kinds)
        own = self.own.table(section).get(key, *kinds)
        return of_task if own is None else own

    def timeout(self, section: str, default: float = 0) -> float:
        of_task = self.task.table(section).number("timeout_sec", default)
        return self.own.table(section).number("timeout_sec", of_task)


class Artifact(NamedTuple):
    host: str  # the Compose service that has the file
    path: str
    has_exclusions: bool


def read_steps(conversion: HarborConversion, config: Table) -> list[TaskStep]:
    steps = [
        TaskStep(config, own, conversion.task / "steps" / own.text("name"), turn)
        for turn, own in enumerate(config.tables("steps"), 1)
    ]
    return steps or [TaskStep(config, Table({}, config.file), conversion.task, None)]


def artifacts_of(step: TaskStep) -> list[Artifact]:
    found = [Artifact("main", "/logs/artifacts", has_exclusions=False)]
    for entry in (
        *step.task.tables("artifacts", "source"),
        *step.own.tables("artifacts", "source"),
    ):
        entry.mark_read("destination")  # this says only where Harbor stores its copy
        host = entry.text("service") or "main"
        found.append(Artifact(host, entry.text("source"), bool(entry.get("exclude", list))))
    return found


def healthcheck_steps(table: Table, user: str) -> list[SpecPart]:
    """Return the seed step that waits until the health check passes, or no step if it has none."""
    command = table.text("command")
    if not command:
        return []
    limit = table.number("timeout_sec", 30)
    pause = table.number("interval_sec", 5)
    start_period = table.number("start_period_sec")
    start_pause = table.number("start_interval_sec", 5)
    retries = max(1, int(table.number("retries", 3)))
    attempt = f"  timeout {limit} bash -c {shlex.quote(command)} && exit 0"
    lines = []
    if start_period:
        lines += [
            f"end=$(($(date +%s) + {math.ceil(start_period)}))",
            'while [ "$(date +%s)" -lt "$end" ]; do',
            attempt,
            f"  sleep {start_pause}",
            "done",
        ]
    lines += [f"for _ in $(seq {retries}); do", attempt, f"  sleep {pause}", "done", "exit 1"]
    longest = start_period + start_pause + (retries + 1) * (limit + pause)
    return [without_empty(run=shell_script(*lines), user=user, timeout=math.ceil(longest))]


def solution_folder(folders: list[Path]) -> Path | None:
    """Return the last of `folders` that has a solution."""
    return next((it for it in reversed(folders) if (it / "solution" / "solve.sh").is_file()), None)


def solution_steps(
    conversion: HarborConversion, folders: list[Path], env: dict[str, str]
) -> list[SpecPart]:
    """Return the steps that run the solution of the last of `folders` that has one."""
    folder = solution_folder(folders)
    if folder is None:
        conversion.leave_out("a plan where there is no solve.sh")
        return []
    run = "chmod +x /solution/solve.sh; bash -c /solution/solve.sh"
    return [
        {"write": "/solution", "from": conversion.path(folder / "solution")},
        {"run": run, "env": {"DEBIAN_FRONTEND": "noninteractive", **env}, "may_fail": True},
    ]
