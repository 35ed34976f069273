"""The outcome of a reference trial, and the cache that shares it among the trials of a case."""

import pickle
import zlib
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, get_args

import anyio

from vercel_eval.errors import Location
from vercel_eval.json_types import JsonObject
from vercel_eval.records.store.changes import apply_changes, changes_between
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
    # A run with repeats holds the outcomes of all its cases, so the final readings are kept as
    # compressed changes from `base`. `base` has the readings after seed that cases share, if any.
    base: JsonObject
    packed_changes: bytes
    failures: Mapping[CheckOrStep, SuspectFailure]

    @classmethod
    def of(
        cls,
        kind: ReferenceKind,
        base: JsonObject,
        readings: JsonObject,
        failures: Mapping[CheckOrStep, SuspectFailure],
    ) -> Self:
        changes = {
            name: list(changes_between(base.get(name), value)) for name, value in readings.items()
        }
        # Unlike JSON, a pickle keeps the digits of a number that no float can hold.
        return cls(kind, base, zlib.compress(pickle.dumps(changes), level=1), failures)

    def readings(self) -> JsonObject:
        changes = pickle.loads(zlib.decompress(self.packed_changes))
        return {name: apply_changes(self.base.get(name), each) for name, each in changes.items()}

    def without_base(self) -> Self:
        """The same outcome, to send to another process, where cases cannot share one `base`."""
        return self.of(self.kind, {}, self.readings(), self.failures)


class ReferenceCache:
    """The outcome of each reference trial, by spec, case and kind, until the case is done.

    A reference trial that broke is not cached, so that one trial's bad luck does not spread.
    """

    def __init__(self) -> None:
        self.observer: Callable[[ReferenceOutcome], None] | None = None
        self._known: dict[_Key, ReferenceOutcome] = {}
        self._in_progress: dict[_Key, anyio.Event] = {}
        self._trials_left: dict[str, Counter[str]] = defaultdict(Counter)  # by spec and case
        self._first_seeds: dict[str, JsonObject] = {}  # by spec

    def expect(self, trials: Iterable[TrialSpec]) -> None:
        """Count the trials to come. The caller must `release` each trial when it has ended."""
        for spec in trials:
            self._trials_left[spec.name][spec.reference.case] += 1

    def release(self, spec: TrialSpec) -> None:
        """Forget the outcomes of a case once its last trial has ended."""
        by_case = self._trials_left[spec.name]
        by_case[spec.reference.case] -= 1
        if not by_case[spec.reference.case]:
            del by_case[spec.reference.case]
            for kind in get_args(ReferenceKind):
                self._known.pop(_key(spec, kind), None)
        if not by_case:
            self._first_seeds.pop(spec.name, None)

    def shared_seeds(self, spec: TrialSpec, seeds: JsonObject) -> JsonObject:
        """The readings in `seeds` that are shared with the spec's first reference trial.

        Any other reading would be kept in memory, uncompressed, for one case alone.
        """
        first = self._first_seeds.setdefault(spec.name, seeds)
        return {name: value for name, value in seeds.items() if first.get(name) is value}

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
        if self.observer:
            self.observer(outcome.without_base())

    def known(self, spec: TrialSpec) -> tuple[ReferenceOutcome, ...]:
        keys = (_key(spec, kind) for kind in get_args(ReferenceKind))
        return tuple(self._known[key] for key in keys if key in self._known)


def _key(spec: TrialSpec, kind: ReferenceKind) -> _Key:
    return spec.name, spec.reference.case, kind
