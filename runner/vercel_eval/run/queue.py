"""The trials that have yet to start, and which of them may."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby

from vercel_eval.trial.job import Job


class Queue:
    """Hands out trials in order, passing over those of a spec that has its `jobs` running."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        by_spec = groupby(jobs, key=lambda job: job.spec.name)
        self._lines = [deque(line) for _, line in by_spec]
        self._running: Counter[str] = Counter()

    def __len__(self) -> int:
        return sum(map(len, self._lines))

    def clear(self) -> None:
        self._lines.clear()

    def take(self) -> Job | None:
        """None if no trial may start now. Those that are running will make room for the rest."""
        for index, line in enumerate(self._lines):
            spec = line[0].spec
            if spec.jobs is None or self._running[spec.name] < spec.jobs:
                job = line.popleft()
                if not line:
                    del self._lines[index]
                return job
        return None

    @contextmanager
    def running(self, job: Job) -> Iterator[None]:
        self._running[job.spec.name] += 1
        try:
            yield
        finally:
            self._running[job.spec.name] -= 1
