"""What the phases work on: the run that all trials share, and one trial's own state."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field

from anyio.abc import TaskGroup
from msgspec import UNSET

from vercel_eval.agents.protocol import Agent, Assignment
from vercel_eval.backends.protocol import Backend
from vercel_eval.backends.resources import Resources
from vercel_eval.errors import Location
from vercel_eval.gateway.interface import ToolServer
from vercel_eval.images.cache import ImageCache
from vercel_eval.json_types import JsonObject
from vercel_eval.records.store.folder import RunFolder
from vercel_eval.records.types.invocation import Flags
from vercel_eval.records.types.transcript import Transcript
from vercel_eval.records.types.trial_files import Readings, trial_dir
from vercel_eval.records.types.trials import Attempt, TrialResult
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.spec.model import SandboxSpec, Spec, Step
from vercel_eval.spec.templates.rendering import render_env
from vercel_eval.spec.trial_spec import TrialSpec
from vercel_eval.steps import StepContext, StepResult, perform_step, render_arguments
from vercel_eval.text import slug
from vercel_eval.trial.auxiliary.outcomes import CheckOrStep, ReferenceCache, SuspectFailure
from vercel_eval.trial.blame.host_monitor import HostMonitor, HostSample
from vercel_eval.trial.leftovers.store import LeftoverStore
from vercel_eval.trial.sandboxes.router import TrialServiceRouter
from vercel_eval.trial.sandboxes.services import SandboxServices
from vercel_eval.trial.usage_meter import UsageMeter


@dataclass(frozen=True)
class ReusableSandbox:
    """A sandbox that can be reused."""

    services: SandboxServices
    configuration: str  # a digest of its rendered variables and commands
    first_state: JsonObject  # what every reset must bring back


class TrialHooks:
    """Lets a command watch each trial's agent, or take its place. This one does neither."""

    should_grade = True  # otherwise a trial goes from the run phase straight to cleanup

    async def run_agent(self, trial: "Trial", agent: Agent, assignment: Assignment) -> None:
        await agent(assignment)

    def on_trial_end(self, trial: "Trial") -> None:
        """Look at a trial that has ended. Nothing in it is redacted."""


@dataclass(kw_only=True)
class Run:
    id: str
    flags: Flags
    folder: RunFolder
    backend: Backend
    tasks: TaskGroup  # outlives every trial, and holds the streams and the MCP connections
    resources: Resources
    images: ImageCache
    host: HostMonitor
    secrets: Mapping[str, str]
    task_digest: str  # of `task.json`, as it was stored
    meter: UsageMeter
    specs: Mapping[str, Spec]  # by name
    ledger: LeftoverStore
    hooks: TrialHooks = field(default_factory=TrialHooks)
    kept_trials: int = 0
    plan_outcomes: ReferenceCache = field(default_factory=ReferenceCache)
    # The servers that were asked which tools they withhold, by spec, agent and service.
    asked_for_withheld: set[tuple[str, str, str]] = field(default_factory=set)
    # By spec, how many trials have yet to deploy, and so may want a spare.
    undeployed: Counter[str] = field(default_factory=Counter)
    # By the names of the spec and the sandbox.
    spares: dict[tuple[str, str], list[ReusableSandbox]] = field(
        default_factory=lambda: defaultdict(list)
    )


@dataclass(kw_only=True)
class Trial:
    """Dictionaries of sandboxes go by the spec's names for them."""

    run: Run
    spec: TrialSpec
    result: TrialResult
    transcript: Transcript
    scope: JsonObject  # for templates
    began: HostSample
    doing: Location | None = None  # the part of the spec to blame if the phase breaks
    held: AsyncExitStack = field(default_factory=AsyncExitStack)  # let go in cleanup
    images: dict[str, str] = field(default_factory=dict)  # the snapshot of each sandbox's image
    snapshots: dict[str, str] = field(default_factory=dict)  # what each sandbox starts from
    has_persisted_files: bool = False  # a sandbox starts from those of an earlier trial
    names: dict[str, str] = field(default_factory=dict)  # the backend's name for each sandbox
    deployed: dict[str, SandboxServices] = field(default_factory=dict)
    spares: dict[str, ReusableSandbox] = field(default_factory=dict)
    router: TrialServiceRouter = field(default_factory=TrialServiceRouter)
    remote_servers: dict[str, ToolServer] = field(default_factory=dict)
    may_lack_saved_values: bool = False  # it tears down for a trial whose seed never ended
    turns_opened: int = 1  # those whose seed steps have run
    turns_closed: int = 0  # those whose checks have been applied
    stopped_by: CheckOrStep | None = None  # the check or the seed step that ended the conversation
    user_has_ended: bool = False  # a simulated user has given the end mark
    setbacks: dict[CheckOrStep, SuspectFailure] = field(default_factory=dict)
    is_final: bool = False  # the control made it an error, and a retry would be a second chance
    prompt: str | None = None  # rendered at the end of seed
    readings: Readings = field(default_factory=dict)
    server_faults: list[str] = field(default_factory=list)  # in their replies to the agent
    damage_in_verify: dict[str, str] = field(default_factory=dict)  # by the backend's name
    stored: dict[str, str] = field(default_factory=dict)  # the digest of each record, by its path

    @property
    def sandboxes(self) -> dict[str, Sandbox]:
        return {name: services.sandbox for name, services in self.deployed.items()}

    @property
    def servers(self) -> dict[str, ToolServer]:
        found = dict(self.remote_servers)
        for services in self.deployed.values():
            found |= services.servers
        return found

    @property
    def is_stopped(self) -> bool:
        return self.stopped_by is not None

    @property
    def was_graded(self) -> bool:
        """Whether grading came to its end, and so found the sandboxes in working order."""
        return self.result.status in ("pass", "fail") and not self.result.wrecked

    @property
    def will_be_retried(self) -> bool:
        """An error that leaves a score was in cleanup, and a retry would be a second chance."""
        result = self.result
        has_retries_left = len(result.attempts) < self.run.flags.retries
        can_retry = has_retries_left and not (self.is_final or self.run.meter.is_spent)
        return result.status == "error" and result.score is None and can_retry

    def stage(self, sandboxes: Mapping[str, Sandbox] | None = None) -> StepContext:
        """For the runner's own steps, by default over the trial's first connections."""
        return StepContext.for_runner(sandboxes or self.sandboxes, self.servers)

    def env_of(self, sandbox: SandboxSpec, ports: Mapping[str, int]) -> dict[str, str]:
        """The variables that every command in the sandbox gets."""
        env = {sandbox.services[name].port_variable: str(port) for name, port in ports.items()}
        env |= self.deployed[sandbox.name].outlets.env
        return env | render_env(sandbox.env, self.scope)

    def path(self, name: str) -> str:
        """The path of one of the trial's files, relative to the run's folder."""
        return f"{self.result.dir}/{name}"


@dataclass(frozen=True, slots=True)
class Job:
    spec: TrialSpec
    repeat: int  # from 1
    attempts: tuple[Attempt, ...] = ()  # the earlier ones, which ended in an error

    @property
    def id(self) -> str:
        spec = self.spec
        return f"{slug(spec.name)}.{slug(spec.case)}.{slug(spec.player.name)}.{self.repeat}"

    def new_result(self) -> TrialResult:
        """The result of an attempt in which nothing has gone wrong so far."""
        id = self.id
        return TrialResult(
            id=id,
            spec=self.spec.name,
            case=self.spec.case,
            agent=self.spec.player.name,
            repeat=self.repeat,
            dir=trial_dir(id),
            status="pass",
            attempts=list(self.attempts),
            tags=list(self.spec.tags) or UNSET,
        )


SEED_LOG = "logs/seed.log"


async def perform_logged_step(trial: Trial, step: Step, log: str) -> StepResult:
    """What the step prints goes to `log` in the trial's folder."""
    result = await perform_step(step, render_arguments(step, trial.scope), trial.stage())
    if step.kind != "read":
        trial.run.folder.write_log(trial.path(log), result.log)
    return result
