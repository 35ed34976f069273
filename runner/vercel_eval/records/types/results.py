"""The statistics of a set of trials, as `summary` in a run's result."""

from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from vercel_eval.errors import Location
from vercel_eval.records.types.trials import Status, TrialResult
from vercel_eval.records.types.usage import SandboxCost, Usage

Interval = tuple[float, float]  # the lower and the upper bound, at 95%


class Intervals(Struct, frozen=True, kw_only=True):
    pass_rate: Interval | None
    pass_rate_with_errors: Interval | None
    mean_score: Interval | None


class CheckTally(Struct, frozen=True, kw_only=True):
    spec: str
    name: str
    passed: int
    total: int


class Seconds(Struct, frozen=True, kw_only=True):
    total: float
    mean: float | None


class Statistics(Struct, frozen=True, kw_only=True):
    """A figure is None where no trial counts towards it."""

    counts: dict[Status, int]
    pass_rate: float | None
    pass_rate_with_errors: float | None
    mean_score: float | None
    intervals: Intervals
    pass_at_k: dict[str, float | None]  # by k, as text because JSON keys are
    pass_hat_k: dict[str, float | None]
    checks: list[CheckTally]
    seconds: Seconds
    usage: dict[str, Usage]  # by role
    # The agents that `usage` leaves out, because they do not report theirs.
    usage_leaves_out: list[str] | UnsetType = UNSET


class SpecAgentStatistics(Statistics, frozen=True, kw_only=True):
    """The trials of one agent on one spec."""

    spec: str
    agent: str


class AgentStatistics(Statistics, frozen=True, kw_only=True):
    """The trials of one agent on all specs."""

    agent: str


class Summary(Statistics, frozen=True, kw_only=True):
    groups: list[SpecAgentStatistics] | None  # None where there would be only one
    agents: list[AgentStatistics] | UnsetType = UNSET  # a stored result may lack it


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
