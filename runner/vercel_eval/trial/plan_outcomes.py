"""Shares what a case's plan leaves among all the trials of that case."""

import pickle
import zlib
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Self

import anyio

from vercel_eval.json_types import JsonObject
from vercel_eval.spec.trial_spec import TrialSpec

_Key = tuple[str, str]  # the names of a spec and a case


@dataclass(frozen=True)
class PlanOutcome:
    """The readings after a plan. They are packed, because a run holds those of all its cases."""

    packed: bytes

    @classmethod
    def of(cls, readings: JsonObject) -> Self:
        # Unlike JSON, a pickle keeps the digits of a number that no float can hold.
        return cls(zlib.compress(pickle.dumps(readings), level=1))

    def readings(self) -> JsonObject:
        readings: JsonObject = pickle.loads(zlib.decompress(self.packed))
        return readings


class PlanOutcomes:
    """A play that broke is not remembered, so that one trial's bad luck is not another's."""

    def __init__(self) -> None:
        self.observer: Callable[[PlanOutcome], None] = lambda outcome: None
        self._known: dict[_Key, PlanOutcome] = {}
        self._being_played: dict[_Key, anyio.Event] = {}

    @asynccontextmanager
    async def turn(self, spec: TrialSpec) -> AsyncIterator[PlanOutcome | None]:
        """Gives the case's outcome, or None if it is for the block to play the plan and `keep` it.

        While one block plays, the others of that case wait.
        """
        key = _key(spec)
        while key not in self._known and key in self._being_played:
            await self._being_played[key].wait()
        if key in self._known or not spec.checks_against_plan:
            yield self._known.get(key)
            return
        self._being_played[key] = anyio.Event()
        try:
            yield None
        finally:
            self._being_played.pop(key).set()

    def keep(self, spec: TrialSpec, outcome: PlanOutcome) -> None:
        key = _key(spec)
        self._known[key] = outcome
        if key in self._being_played:
            self._being_played[key].set()
        self.observer(outcome)


def _key(spec: TrialSpec) -> _Key:
    return spec.name, spec.reference.case
