"""The lines of `events.jsonl`. Each type's tag is the line's `type`."""

from collections.abc import Callable
from typing import Literal, Self

from msgspec import UNSET, Struct, UnsetType, field

from vercel_eval.json_types import JsonObject
from vercel_eval.records.codec import now
from vercel_eval.records.types.invocation import Invocation
from vercel_eval.records.types.results import FORMAT, RunStatus, SpecEntry
from vercel_eval.records.types.trials import PhaseStatus, Status, TrialResult
from vercel_eval.records.types.usage import TimeAndCost, Usage

# `recorded` is written before a sandbox is created; `leaked` means that removing it failed.
ResourceState = Literal["recorded", "kept", "removed", "leaked"]
ProgramDefaults = dict[str, dict[str, JsonObject]]


class _Event(Struct, frozen=True, kw_only=True):
    time: str = field(default_factory=now)
    node: str | UnsetType = UNSET  # the Ray node where the event happened


class RunStart(_Event, frozen=True, kw_only=True, tag="run.start"):
    """Written again each time that the run is resumed. The first `RunStart` describes the run."""

    format: int = FORMAT
    run: str
    version: str | None = None
    isolation: str | None = None
    specs: list[SpecEntry] = []
    planned: int = 0
    trial_ids: list[str] | UnsetType = UNSET  # of the planned trials
    backend: JsonObject  # the settings that a new client needs, which the backend chooses
    jobs: str | None = None  # a digest of the trials' ids; None where the run cannot be resumed
    finished: int = 0  # trials that were done before this start
    invocation: Invocation = field(default_factory=Invocation)
    baseline: str | UnsetType = UNSET  # the agent with which the others are compared
    regraded_from: str | UnsetType = UNSET
    earlier: TimeAndCost | UnsetType = UNSET  # on a resume, what was spent before this start
    # By spec, agent and key, the limits that programs had by default.
    program_defaults: ProgramDefaults | UnsetType = UNSET


class RunSpent(_Event, frozen=True, kw_only=True, tag="run.spent"):
    """Written now and then, so that a resume knows what a killed runner had spent."""

    total: TimeAndCost  # including what was spent before each resume


class RunEnd(_Event, frozen=True, kw_only=True, tag="run.end"):
    status: RunStatus


class Notice(_Event, frozen=True, kw_only=True, tag="notice"):
    """A message for the user, which does not change any verdict."""

    message: str


class TrialStart(_Event, frozen=True, kw_only=True, tag="trial.start"):
    """An attempt at a trial begins."""

    trial: str
    spec: str
    case: str
    agent: str
    repeat: int
    tags: list[str] = []

    @classmethod
    def of(cls, result: TrialResult) -> Self:
        return cls(
            trial=result.id,
            spec=result.spec,
            case=result.case,
            agent=result.agent,
            repeat=result.repeat,
            tags=result.tags or [],
        )


class PhaseStart(_Event, frozen=True, kw_only=True, tag="phase.start"):
    trial: str
    phase: str


class PhaseEnd(_Event, frozen=True, kw_only=True, tag="phase.end"):
    trial: str
    phase: str
    status: PhaseStatus
    seconds: float


class _AttemptEnd(_Event, frozen=True, kw_only=True):
    trial: str
    status: Status
    score: float | None
    phase: str | None  # the phase at fault

    @classmethod
    def of(cls, result: TrialResult) -> Self:
        return cls(
            trial=result.id, status=result.status, score=result.score, phase=result.failed_phase
        )


class TrialEnd(_AttemptEnd, frozen=True, kw_only=True, tag="trial.end"):
    pass


class TrialRetry(_AttemptEnd, frozen=True, kw_only=True, tag="trial.retry"):
    """An attempt ended in an error, and the trial is tried again."""


class ResourceChange(_Event, frozen=True, kw_only=True, tag="resource"):
    """A sandbox has a new state. Fields that are left out keep their earlier values."""

    name: str
    state: ResourceState
    role: str | UnsetType = UNSET
    trial: str | UnsetType | None = UNSET
    reason: str | UnsetType = UNSET  # why the sandbox leaked


class ServiceReady(_Event, frozen=True, kw_only=True, tag="service.ready"):
    sandbox: str
    service: str
    port: int


class ImageCached(_Event, frozen=True, kw_only=True, tag="image.cached"):
    image: str
    key: str


class ImageBuild(_Event, frozen=True, kw_only=True, tag="image.build"):
    image: str
    key: str


class ImageStep(_Event, frozen=True, kw_only=True, tag="image.step"):
    image: str
    command: str


class ImageOutput(_Event, frozen=True, kw_only=True, tag="image.output"):
    """A piece of a build's output. It is sent to observers, but not stored as an event."""

    image: str
    text: str


class ModelUsage(_Event, frozen=True, kw_only=True, tag="model.usage"):
    """What the run's models have used so far. It is sent to observers, but not stored."""

    total: Usage
    is_partial: bool  # the cost leaves out a model whose price is not known


Event = (
    RunStart
    | RunSpent
    | RunEnd
    | Notice
    | TrialStart
    | PhaseStart
    | PhaseEnd
    | TrialEnd
    | TrialRetry
    | ResourceChange
    | ServiceReady
    | ImageCached
    | ImageBuild
    | ImageStep
    | ImageOutput
    | ModelUsage
)
Observer = Callable[[Event], None]
