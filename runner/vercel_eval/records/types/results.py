"""The result of a whole run: `result.json`, and `success.json` or `failure.json` beside it."""

from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from vercel_eval.errors import Location
from vercel_eval.records.types.trials import Better, PhaseResult, Scale, Status, TrialResult
from vercel_eval.records.types.usage import SandboxCost, Usage

FORMAT = 1  # the version of the layout of a run's folder; a reader refuses a later version

Interval = tuple[float, float]  # the lower and the upper bound, at 95%
NO_SANDBOX = "not needed"  # the `isolation` of a run in which no trial uses a sandbox


class Intervals(Struct, frozen=True, kw_only=True):
    """The confidence intervals of the figures of the same names in `Statistics`."""

    pass_rate: Interval | None
    pass_rate_with_errors: Interval | None
    mean_score: Interval | None


class CheckTally(Struct, frozen=True, kw_only=True):
    """How often one check passed, of the trials in which it was not skipped."""

    spec: str
    name: str
    passed: int
    total: int


class MetricSummary(Struct, frozen=True, kw_only=True):
    """One metric over a set of trials. `mean` is None if no trial measured it."""

    mean: float | None
    interval: Interval | None
    count: int  # the trials that measured it
    unmeasured: int  # the graded trials in which it was on, and had no value
    no_evidence: int = 0  # the trials of `count` that got the worse value, for lack of evidence
    better: Better
    scale: Scale


class Seconds(Struct, frozen=True, kw_only=True):
    total: float
    mean: float | None


class Statistics(Struct, frozen=True, kw_only=True):
    """The figures of a set of trials. A figure is None if no trial counts towards it."""

    counts: dict[Status, int]
    pass_rate: float | None
    pass_rate_with_errors: float | None
    mean_score: float | None
    intervals: Intervals
    pass_at_k: dict[str, float | None]  # by k, which is text because it is a JSON key
    pass_hat_k: dict[str, float | None]  # pass^k: the chance that all of k trials pass
    checks: list[CheckTally]
    metrics: dict[str, MetricSummary] = {}
    seconds: Seconds
    usage: dict[str, Usage]  # by role
    # The agents that `usage` leaves out, because they do not report their usage.
    usage_leaves_out: list[str] | UnsetType = UNSET


class SpecAgentStatistics(Statistics, frozen=True, kw_only=True):
    """The statistics of one agent on one spec."""

    spec: str
    agent: str


class AgentStatistics(Statistics, frozen=True, kw_only=True):
    """The statistics of one agent on all specs."""

    agent: str


class Summary(Statistics, frozen=True, kw_only=True):
    """The statistics of all trials, with the statistics of each agent and each spec."""

    groups: list[SpecAgentStatistics] | None  # None for one agent on one spec
    agents: list[AgentStatistics] | UnsetType = UNSET  # missing in the results of earlier releases


RunStatus = Status | Literal["running"]  # `running` is never stored


class SpecEntry(Struct, frozen=True, kw_only=True):
    """Which spec a run used."""

    name: str
    path: str = ""
    digest: str
    # A digest in which 1.10 and 1.1 are equal. Where this field is missing, `digest` is that kind.
    digest_without_spelling: str | UnsetType = UNSET

    def is_same_spec(self, other: "SpecEntry") -> bool:
        """Whether both entries are of the same spec, by the most exact digest that both have."""
        if self.digest_without_spelling is UNSET:
            return self.digest in (other.digest, other.digest_without_spelling)
        if other.digest_without_spelling is UNSET:
            return other.is_same_spec(self)
        return self.digest == other.digest


class RunningTrial(Struct, frozen=True, kw_only=True):
    """A trial of a live run that has started and has no result yet. It counts in no figure."""

    id: str
    spec: str
    case: str
    agent: str
    repeat: int
    dir: str  # relative to the run's folder
    status: Literal["running"] = "running"
    started: str
    phase: str  # the latest phase that has started
    phases: list[PhaseResult]  # those that have ended
    tags: list[str]


class RunResult(Struct, frozen=True, kw_only=True):
    """`result.json` of a run."""

    format: int
    run: str
    version: str | None
    isolation: str | None
    specs: list[SpecEntry]
    planned: int  # the number of trials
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
    running: list[RunningTrial] | UnsetType = UNSET  # only while the run is live, so never stored
    baseline: str | UnsetType = UNSET  # the agent with which the others are compared
    regraded_from: str | UnsetType = UNSET
    sandbox_cost_is_partial: bool | UnsetType = UNSET
    # By role, the usage of attempts that were retried or cut short, which `summary` leaves out.
    set_aside_usage: dict[str, Usage] | UnsetType = UNSET


class RunSuccess(Struct, frozen=True, kw_only=True):
    """`success.json`."""

    run: str
    status: RunStatus
    trials: int


class RunFailure(Struct, frozen=True, kw_only=True):
    """`failure.json`: the first trial with the worst status, or the run's own problem."""

    run: str
    status: RunStatus
    trial: str | UnsetType = UNSET
    phase: str
    message: str
    at: Location | None = None
    logs: list[str] = []
