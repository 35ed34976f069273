"""The statistics of a set of trials, as `summary` in a run's result."""

from msgspec import UNSET, Struct, UnsetType

from vercel_eval.records.trials import Status
from vercel_eval.records.usage import Usage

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


class Group(Statistics, frozen=True, kw_only=True):
    """The trials of one agent on one spec."""

    spec: str
    agent: str


class AgentTotal(Statistics, frozen=True, kw_only=True):
    """The trials of one agent on all specs."""

    agent: str


class Summary(Statistics, frozen=True, kw_only=True):
    groups: list[Group] | None  # None where there would be only one
    agents: list[AgentTotal] | UnsetType = UNSET  # a stored result may lack it
