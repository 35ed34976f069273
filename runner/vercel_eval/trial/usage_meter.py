"""Adds up what the models of a run use, while its trials are still running."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from vercel_eval.records.types.usage import Usage


class UsageMeter:
    def __init__(self, max_cost: float | None = None) -> None:
        self._max_cost = max_cost
        self._settled = Usage()
        self._running: dict[int, Mapping[str, Usage]] = {}
        self.has_unknown_price = False

    @contextmanager
    def watching(self, by_role: Mapping[str, Usage]) -> Iterator[None]:
        """Count a trial's usage, which grows during the block."""
        self._running[id(by_role)] = by_role
        try:
            yield
        finally:
            self.settle(self._running.pop(id(by_role)).values())

    def settle(self, parts: Iterable[Usage]) -> None:
        """Count usage that will not grow."""
        self._settled = self._sum(self._settled, parts)

    @property
    def total(self) -> Usage:
        """Its cost leaves out what has no known price."""
        running = [usage for by_role in self._running.values() for usage in by_role.values()]
        return self._sum(self._settled, running)

    @property
    def is_spent(self) -> bool:
        return self._max_cost is not None and (self.total.cost_usd or 0) >= self._max_cost

    def _sum(self, total: Usage, parts: Iterable[Usage]) -> Usage:
        for part in parts:
            self.has_unknown_price |= part.cost_usd is None
            total += replace(part, cost_usd=part.cost_usd or 0.0)
        return total
