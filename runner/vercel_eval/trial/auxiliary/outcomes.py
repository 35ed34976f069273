"""The places at which a failure may be the spec's fault: a grader, or a `before_turn` step."""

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
    """A check or a seed step, named so that it is the same in every play of a case."""

    noun: str  # check or step
    name: str  # of a check, or the position of a step in `seed`

    @classmethod
    def of_check(cls, name: str) -> "CheckOrStep":
        return cls("check", name)

    @classmethod
    def of_step(cls, position: int) -> "CheckOrStep":
        return cls("step", str(position))


class SuspectFailure(NamedTuple):
    """A grader that did not pass, or a step that failed."""

    detail: str
    at: Location
    log: str  # relative to the run's folder
    exit_code: int | None
    score: float = 0.0

    @property
    def could_not_start(self) -> bool:
        return self.exit_code in CANNOT_START


ReferenceKind = Literal["plan", "untouched"]
_Key = tuple[str, str, ReferenceKind]  # with the names of a spec and a case


@dataclass(frozen=True)
class ReferenceOutcome:
    """The readings are packed, because a run holds those of all its cases."""

    play: ReferenceKind
    packed: bytes
    setbacks: Mapping[CheckOrStep, SuspectFailure]

    @classmethod
    def of(
        cls,
        play: ReferenceKind,
        readings: JsonObject,
        setbacks: Mapping[CheckOrStep, SuspectFailure],
    ) -> Self:
        # Unlike JSON, a pickle keeps the digits of a number that no float can hold.
        return cls(play, zlib.compress(pickle.dumps(readings), level=1), setbacks)

    def readings(self) -> JsonObject:
        readings: JsonObject = pickle.loads(zlib.decompress(self.packed))
        return readings


class ReferenceCache:
    """A play that broke is not remembered, so that one trial's bad luck is not another's."""

    def __init__(self) -> None:
        self.observer: Callable[[ReferenceOutcome], None] = lambda outcome: None
        self._known: dict[_Key, ReferenceOutcome] = {}
        self._being_played: dict[_Key, anyio.Event] = {}

    @asynccontextmanager
    async def turn(
        self, spec: TrialSpec, play: ReferenceKind
    ) -> AsyncIterator[ReferenceOutcome | None]:
        """Gives the outcome, or None if it is for the block to play and to `keep` it.

        While one block plays, the others of that case wait.
        """
        key = _key(spec, play)
        while key not in self._known and key in self._being_played:
            await self._being_played[key].wait()
        if key in self._known:
            yield self._known[key]
            return
        self._being_played[key] = anyio.Event()
        try:
            yield None
        finally:
            self._being_played.pop(key).set()

    def keep(self, spec: TrialSpec, outcome: ReferenceOutcome) -> None:
        key = _key(spec, outcome.play)
        self._known[key] = outcome
        if key in self._being_played:
            self._being_played[key].set()
        self.observer(outcome)

    def known(self, spec: TrialSpec) -> tuple[ReferenceOutcome, ...]:
        keys = (_key(spec, play) for play in get_args(ReferenceKind))
        return tuple(self._known[key] for key in keys if key in self._known)


def _key(spec: TrialSpec, play: ReferenceKind) -> _Key:
    return spec.name, spec.reference.case, play
