"""The result of one trial, as in its own `result.json` and in the run's `result.json`."""

from collections.abc import Iterable
from typing import Literal, get_args

from msgspec import UNSET, Struct, UnsetType

from vercel_eval.errors import Location
from vercel_eval.records.types.usage import Usage

Status = Literal["pass", "fail", "error", "interrupted"]
PhaseStatus = Literal["ok", "failed", "error", "interrupted", "skipped"]
CheckPhase = Literal["grade", "verify"]
LimitKind = Literal["time", "steps", "tokens", "cost"]
# What ended a conversation. `check` is a check's `stop_below`, or a seed step that failed.
Ending = Literal["user", "agent", "max_turns", "max_messages", "check"]
Better = Literal["higher", "lower"]
Scale = Literal["fraction", "number"]  # from 0 to 1, such as a rate; or any number, such as a size

STATUSES: tuple[Status, ...] = get_args(Status)  # from best to worst
# The `kind` of a failed result that the runner adds when a service, a state or a sandbox is broken.
INTACT = "intact"


class CriterionResult(Struct, frozen=True, kw_only=True):
    """A judge's verdict on one criterion of a rubric."""

    name: str
    passed: bool
    reason: str


class CheckResult(Struct, frozen=True, kw_only=True):
    name: str
    kind: str
    phase: CheckPhase
    passed: bool
    score: float
    weight: float
    detail: str
    at: Location | None = None
    skipped: bool | UnsetType = UNSET  # `when` was false, so `passed` and `score` mean nothing
    doubt: str | UnsetType = UNSET  # why it may have passed only thanks to a wait
    criteria: list[CriterionResult] | UnsetType = UNSET  # of a judge whose rubric names several
    no_evidence: bool | UnsetType = UNSET  # something that the agent did kept it from looking
    metrics: dict[str, float] | UnsetType = UNSET  # those that a grader has reported, by name


class MetricResult(CheckResult, frozen=True, kw_only=True):
    """How one metric was measured. Its `score` is its value, and it has no weight."""

    better: Better
    scale: Scale
    # False if it was skipped, or if the agent left nothing to measure. `score` then means nothing.
    measured: bool
    broken: bool | UnsetType = UNSET  # it gave no verdict, which makes the run an error

    @property
    def is_missing(self) -> bool:
        """Whether it is on, and lacks a value for a reason that is not the agent's."""
        return not (self.measured or self.skipped or self.no_evidence)


class PhaseResult(Struct, frozen=True):
    name: str
    status: PhaseStatus
    seconds: float = 0.0


class Failure(Struct, frozen=True):
    """Why a trial did not pass."""

    phase: str
    message: str
    at: Location | None = None
    logs: list[str] = []  # relative to the run's folder
    check: str | UnsetType = UNSET  # the check that could give no verdict, if that is the error


class Artifact(Struct, frozen=True, kw_only=True):
    """What was collected for one entry of the spec's `artifacts`."""

    sandbox: str
    path: str
    files: list[str]  # relative to the run's folder
    problem: str | None


class Attempt(Struct, frozen=True, kw_only=True):
    """An earlier try at a trial, which ended in an error."""

    dir: str
    phase: str
    message: str


class TrialResult(Struct, kw_only=True):
    """Filled in as the trial goes, and left alone once it has ended."""

    id: str
    spec: str
    case: str
    agent: str
    repeat: int
    dir: str  # relative to the run's folder
    status: Status
    score: float | None = None
    failed_phase: str | None = None
    failure: Failure | None = None
    agent_ended: str | None = None  # why the agent stopped early, if it did
    seconds: float = 0.0
    usage: dict[str, Usage] = {}  # by role: agent, user or judge
    checks: list[CheckResult] = []
    metrics: dict[str, float] = {}  # by name, the value of each metric that was measured
    metric_results: list[MetricResult] | UnsetType = UNSET  # all of them, if the spec has any
    phases: list[PhaseResult] = []
    reuse: dict[str, str] = {}  # by sandbox: new, reused, or replaced and why
    artifacts: list[Artifact] = []
    attempts: list[Attempt] = []
    kept: list[str] = []  # the sandboxes that were kept, by their names in the spec
    wrecked: str | UnsetType = UNSET  # the sandbox that the agent broke, so that grading stopped
    agent_seconds: float | UnsetType = UNSET  # what counted against the agent's time limit
    # Waits for rate limits and retries that did not count, although the agent could run on.
    agent_waits: float | UnsetType = UNSET
    time_doubt: str | UnsetType = UNSET  # why those waits may have kept it within its time limit
    # Goes with `agent_ended`: the limit that stopped the agent, or None for another cause.
    limit_reached: LimitKind | UnsetType | None = UNSET
    refused_hosts: list[str] | UnsetType = UNSET  # what the proxy refused, as host:port
    tags: list[str] | UnsetType = UNSET  # of the trial's spec and case
    lost_in_regrade: bool | UnsetType = UNSET  # had a score, but a regrade could not score it
    failed_control: bool | UnsetType = UNSET  # it is an error only because of the control
    # The paths that the agent added, changed or removed, if the trial kept its work.
    changed_files: list[str] | UnsetType = UNSET
    ended_by: Ending | UnsetType = UNSET  # if the spec has `agent.user`

    @property
    def agent_label(self) -> str:
        """The name under which statistics group the trial. A merged report may extend the name."""
        return self.agent

    @property
    def agent_seconds_or_none(self) -> float | None:
        """`agent_seconds`, or None if they were not recorded."""
        return None if self.agent_seconds is UNSET else self.agent_seconds

    @property
    def applied_checks(self) -> list[CheckResult]:
        """The checks that were not skipped."""
        return [check for check in self.checks if not check.skipped]

    @property
    def broken_metrics(self) -> list[MetricResult]:
        return [metric for metric in self.metric_results or () if metric.broken]

    def set_metrics(self, results: list[MetricResult]) -> None:
        """Set `metrics` together with the results that explain them."""
        self.metric_results = results or UNSET
        self.metrics = {result.name: result.score for result in results if result.measured}

    def end_as(self, status: Status, failure: Failure | None) -> None:
        """Set the status together with the fields that explain it."""
        self.status = status
        self.failure = failure
        self.failed_phase = failure.phase if failure else None


def worst_status(statuses: Iterable[Status]) -> Status:
    """The worst of `statuses`, or `pass` if there are none."""
    return max(statuses, key=STATUSES.index, default=STATUSES[0])
