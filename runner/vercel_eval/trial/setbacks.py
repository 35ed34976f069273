"""The places at which a failure may be the spec's fault: a grader, or a `before_turn` step."""

from typing import NamedTuple

from vercel_eval.errors import Location
from vercel_eval.sandbox.channels import CANNOT_START


class Place(NamedTuple):
    """A check or a seed step, named so that it is the same in every play of a case."""

    noun: str  # check or step
    name: str  # of a check, or the position of a step in `seed`

    @classmethod
    def of_check(cls, name: str) -> "Place":
        return cls("check", name)

    @classmethod
    def of_step(cls, position: int) -> "Place":
        return cls("step", str(position))


class Setback(NamedTuple):
    """A grader that did not pass, or a step that failed."""

    detail: str
    at: Location
    log: str  # relative to the run's folder
    exit_code: int | None
    score: float = 0.0

    @property
    def could_not_start(self) -> bool:
        return self.exit_code in CANNOT_START
