"""Adds up what the models of a run use, while its trials are still running."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from vercel_eval.records.types.usage import Usage


class UsageMeter:
    """The live total of tokens and cost, for the progress display and `--max-cost`."""

    def __init__(self, max_cost: float | None = None) -> None:
        self._max_cost = max_cost
        self._finished = Usage()
        self._running: dict[int, Mapping[str, Usage]] = {}
        self.has_unknown_price = False

    @contextmanager
    def watching(self, by_role: Mapping[str, Usage]) -> Iterator[None]:
        """Count a trial's usage, which grows during the block."""
        self._running[id(by_role)] = by_role
        try:
            yield
        finally:
            self.add_finished(self._running.pop(id(by_role)).values())

    def add_finished(self, parts: Iterable[Usage]) -> None:
        """Count usage that will not grow any more."""
        self._finished = self._sum(self._finished, parts)

    @property
    def total(self) -> Usage:
        """The usage so far. The cost leaves out replies that have no known price."""
        running = [usage for by_role in self._running.values() for usage in by_role.values()]
        return self._sum(self._finished, running)

    @property
    def is_over_budget(self) -> bool:
        return self._max_cost is not None and (self.total.cost_usd or 0) >= self._max_cost

    def _sum(self, total: Usage, parts: Iterable[Usage]) -> Usage:
        for part in parts:
            self.has_unknown_price |= part.cost_usd is None
            total += replace(part, cost_usd=part.cost_usd or 0.0)
        return total
