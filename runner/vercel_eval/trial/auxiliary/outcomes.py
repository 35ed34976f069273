"""The outcome of a reference trial, and the cache that shares it among the trials of a case."""

import pickle
import zlib
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, get_args

import anyio

from vercel_eval.errors import Location
from vercel_eval.json_types import JsonObject
from vercel_eval.sandbox.channels import CANNOT_START
from vercel_eval.spec.trial_spec import TrialSpec


class CheckOrStep(NamedTuple):
    """Identifies a check, a seed step or a trigger in the same way in every trial of a case."""

    kind: str  # "check", "step" or "trigger"
    name: str  # the check's name, the step's position in `seed`, or the trigger's number

    @classmethod
    def of_check(cls, name: str) -> "CheckOrStep":
        return cls("check", name)

    @classmethod
    def of_step(cls, position: int) -> "CheckOrStep":
        return cls("step", str(position))

    @classmethod
    def of_trigger(cls, number: int) -> "CheckOrStep":
        return cls("trigger", str(number))


class SuspectFailure(NamedTuple):
    """A failed grader or later step, which may be the spec's fault and not the agent's."""

    detail: str
    at: Location
    log: str  # relative to the run's folder
    exit_code: int | None
    score: float = 0.0

    @property
    def could_not_start(self) -> bool:
        return self.exit_code in CANNOT_START


# What a reference trial does after seed: follow the spec's plan, or leave the world untouched.
ReferenceKind = Literal["plan", "untouched"]
_Key = tuple[str, str, ReferenceKind]  # the spec's name, the case's id and the kind


@dataclass(frozen=True)
class ReferenceOutcome:
    """The states that a reference trial ended with, and the checks and steps that failed in it."""

    kind: ReferenceKind
    packed_readings: bytes  # compressed, because a run holds the readings of all its cases
    failures: Mapping[CheckOrStep, SuspectFailure]

    @classmethod
    def of(
        cls,
        kind: ReferenceKind,
        readings: JsonObject,
        failures: Mapping[CheckOrStep, SuspectFailure],
    ) -> Self:
        # Unlike JSON, a pickle keeps the digits of a number that no float can hold.
        return cls(kind, zlib.compress(pickle.dumps(readings), level=1), failures)

    def readings(self) -> JsonObject:
        readings: JsonObject = pickle.loads(zlib.decompress(self.packed_readings))
        return readings


class ReferenceCache:
    """The outcome of each reference trial so far, by spec, case and kind.

    A reference trial that broke is not cached, so that one trial's bad luck does not spread.
    """

    def __init__(self) -> None:
        self.observer: Callable[[ReferenceOutcome], None] = lambda outcome: None
        self._known: dict[_Key, ReferenceOutcome] = {}
        self._in_progress: dict[_Key, anyio.Event] = {}

    @asynccontextmanager
    async def claim(
        self, spec: TrialSpec, kind: ReferenceKind
    ) -> AsyncIterator[ReferenceOutcome | None]:
        """Yield the cached outcome, or None if the caller must run the trial and `put` its outcome.

        While one caller holds the claim, other callers for the same case and kind wait.
        """
        key = _key(spec, kind)
        while key not in self._known and key in self._in_progress:
            await self._in_progress[key].wait()
        if key in self._known:
            yield self._known[key]
            return
        self._in_progress[key] = anyio.Event()
        try:
            yield None
        finally:
            self._in_progress.pop(key).set()

    def put(self, spec: TrialSpec, outcome: ReferenceOutcome) -> None:
        key = _key(spec, outcome.kind)
        self._known[key] = outcome
        if key in self._in_progress:
            self._in_progress[key].set()
        self.observer(outcome)

    def known(self, spec: TrialSpec) -> tuple[ReferenceOutcome, ...]:
        keys = (_key(spec, kind) for kind in get_args(ReferenceKind))
        return tuple(self._known[key] for key in keys if key in self._known)


def _key(spec: TrialSpec, kind: ReferenceKind) -> _Key:
    return spec.name, spec.reference.case, kind
