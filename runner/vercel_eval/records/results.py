"""The result of a whole run: `result.json`, and `success.json` or `failure.json` beside it."""

from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from vercel_eval.errors import Location
from vercel_eval.records.cost import SandboxCost
from vercel_eval.records.summary import Summary
from vercel_eval.records.trials import Status, TrialResult
from vercel_eval.records.usage import Usage

FORMAT = 1

RunStatus = Status | Literal["running"]  # `running` is never stored


class SpecEntry(Struct, frozen=True, kw_only=True):
    """Which spec a run used."""

    name: str
    path: str = ""
    digest: str
    # The digest that takes 1.10 for 1.1. A run without this field has that one as its `digest`.
    digest_without_spelling: str | UnsetType = UNSET

    def is_same_spec(self, other: "SpecEntry") -> bool:
        """Whether the two mean the same, as far as the less exact of them can tell."""
        if self.digest_without_spelling is UNSET:
            return self.digest in (other.digest, other.digest_without_spelling)
        if other.digest_without_spelling is UNSET:
            return other.is_same_spec(self)
        return self.digest == other.digest


class RunResult(Struct, frozen=True, kw_only=True):
    format: int
    run: str
    version: str | None
    isolation: str | None
    specs: list[SpecEntry]
    planned: int
    status: RunStatus
    backend: str | None  # None if the run died before it could record its start
    dir: str
    started: str | None
    min_pass_rate: float | None
    seconds: float | None  # None for a run that is going or was killed
    sandbox_cost: SandboxCost | None
    notices: list[str]
    problem: str | None  # trouble outside any trial
    summary: Summary
    trials: list[TrialResult]
    regraded_from: str | UnsetType = UNSET
    sandbox_cost_is_partial: bool | UnsetType = UNSET
    # By role, for the attempts that were retried or cut short. `summary` has the trials' own.
    set_aside_usage: dict[str, Usage] | UnsetType = UNSET


class RunSuccess(Struct, frozen=True, kw_only=True):
    """`success.json`."""

    run: str
    status: RunStatus
    trials: int


class RunFailure(Struct, frozen=True, kw_only=True):
    """`failure.json`: the first of the worst trials, or the run's own problem."""

    run: str
    status: RunStatus
    trial: str | UnsetType = UNSET
    phase: str
    message: str
    at: Location | None = None
    logs: list[str] = []
