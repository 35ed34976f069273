"""The shape of `result.json`."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any

from vercel_eval.errors import Location

FORMAT = 1
STATUSES = ("pass", "fail", "error", "interrupted")  # from best to worst

Record = dict[str, Any]


@dataclass
class CheckResult:
    name: str
    kind: str
    phase: str  # grade or verify
    passed: bool
    score: float
    weight: float
    detail: str
    at: Location | None = None


@dataclass
class PhaseResult:
    name: str
    status: str  # ok, failed, error, interrupted or skipped
    seconds: float = 0.0


@dataclass
class Failure:
    phase: str
    message: str
    at: Location | None = None
    logs: list[str] = field(default_factory=list)  # relative to the run's folder


@dataclass
class TrialResult:
    id: str
    spec: str
    case: str
    agent: str
    repeat: int
    dir: str
    status: str = "pass"
    score: float | None = None
    failed_phase: str | None = None
    failure: Failure | None = None
    agent_ended: str | None = None  # why the agent stopped early, if it did
    seconds: float = 0.0
    usage: dict[str, Record] = field(default_factory=dict)  # tokens and cost, by role: agent, user or judge
    checks: list[CheckResult] = field(default_factory=list)
    phases: list[PhaseResult] = field(default_factory=list)
    reuse: dict[str, str] = field(default_factory=dict)  # by sandbox: new, reused, or replaced and why
    artifacts: list[Record] = field(default_factory=list)
    attempts: list[Record] = field(default_factory=list)  # the earlier ones, which ended in error
    kept: list[str] = field(default_factory=list)  # sandboxes, by the spec's names

    def record(self) -> Record:
        return asdict(self)


# The keys and fixed values of a trial's record.
RECORD_WORDS = (
    *(each.name for shape in (TrialResult, CheckResult, Failure, Location) for each in fields(shape)),
    *(*STATUSES, "skipped", "deploy", "verify", "cleanup", "command", "response", "trials"),
)


def worst(statuses: list[str]) -> str:
    return max(statuses, key=STATUSES.index, default="pass")
