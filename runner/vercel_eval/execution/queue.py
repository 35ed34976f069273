"""The trials that have yet to start, and which of them may."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby

import anyio

from vercel_eval.spec.trial_spec import TrialSpec
from vercel_eval.trial.job import Job
from vercel_eval.trial.sharing import servers_used


class Queue:
    """Hands out trials in order, passing over those that must wait for one that is running."""

    def __init__(self, jobs: Sequence[Job], secrets: Mapping[str, str]) -> None:
        by_spec = groupby(jobs, key=lambda job: job.spec.name)
        self._lines = [deque(line) for _, line in by_spec]
        self._secrets = secrets
        self._an_end = anyio.Event()
        self._running: dict[str, TrialSpec] = {}  # by the trial's id

    def __len__(self) -> int:
        return sum(map(len, self._lines))

    def clear(self) -> None:
        self._lines.clear()

    def take(self) -> Job | None:
        """None if no trial may start now. Those that are running will make room for the rest."""
        for index, line in enumerate(self._lines):
            if self._may_start(line[0].spec):
                job = line.popleft()
                if not line:
                    del self._lines[index]
                return job
        return None

    def _may_start(self, spec: TrialSpec) -> bool:
        running = self._running.values()
        most = spec.most_at_once
        if most and sum(other.name == spec.name for other in running) >= most:
            return False
        servers = servers_used(spec, self._secrets)
        return not any(
            1 in (most, other.most_at_once) and servers & servers_used(other, self._secrets)
            for other in (running if servers else ())
        )

    @contextmanager
    def running(self, job: Job) -> Iterator[None]:
        self._running[job.id] = job.spec
        try:
            yield
        finally:
            del self._running[job.id]
            self._an_end.set()
            self._an_end = anyio.Event()

    async def until_a_trial_ends(self) -> None:
        await self._an_end.wait()
