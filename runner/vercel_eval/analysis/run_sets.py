"""Several runs that stand for one, such as the shards of a CI matrix."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from vercel_eval.records.store.run_files import RunSetup
from vercel_eval.records.types.invocation import Invocation
from vercel_eval.records.types.results import RunResult


def invocation_of(run: RunResult) -> Invocation:
    return RunSetup(Path(run.dir)).invocation


def is_finished(run: RunResult) -> bool:
    return run.status not in ("running", "interrupted")


def without_copies(results: Sequence[RunResult]) -> list[RunResult]:
    """Keep one result for each run id: the copy with the most trials."""

    def progress(run: RunResult) -> tuple[int, bool]:
        return len(run.trials), is_finished(run)

    furthest: dict[str, RunResult] = {}
    for result in results:
        if result.run not in furthest or progress(result) > progress(furthest[result.run]):
            furthest[result.run] = result
    return list(furthest.values())


def missing_shards(runs: Sequence[RunResult]) -> list[str]:
    """The shards that would complete `runs`, each as I/N."""
    present = defaultdict(set)
    for run in runs:
        index, count = invocation_of(run).flags.shard
        present[count].add(index)
    return [
        f"{index}/{count}"
        for count, indexes in present.items()
        for index in range(1, count + 1)
        if index not in indexes
    ]
