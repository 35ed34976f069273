"""The state that the phases work on: the `Run` that all trials share, and each `Trial`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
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
from vercel_eval.records.store.steps import StepLine
from vercel_eval.records.types.invocation import Flags
from vercel_eval.records.types.replay import Replay
from vercel_eval.records.types.transcript import Transcript
from vercel_eval.records.types.trial_files import Readings, trial_dir
from vercel_eval.records.types.trials import Attempt, TrialResult
from vercel_eval.records.types.work import Work
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.spec.model import SandboxSpec, Spec, Step
from vercel_eval.spec.templates.rendering import render_env
from vercel_eval.spec.trial_spec import TrialSpec
from vercel_eval.steps import StepContext, StepResult, perform_step, render_arguments
from vercel_eval.text import slug
from vercel_eval.trial.auxiliary.outcomes import CheckOrStep, ReferenceCache, SuspectFailure
from vercel_eval.trial.blame.host_monitor import HostMonitor, HostSample, sample_host
from vercel_eval.trial.leftovers.store import LeftoverStore
from vercel_eval.trial.sandboxes.router import TrialServiceRouter
from vercel_eval.trial.sandboxes.services import SandboxServices
from vercel_eval.trial.usage_meter import UsageMeter

SEED_LOG = "logs/seed.log"


@dataclass(frozen=True)
class ReusableSandbox:
    """A deployed sandbox with `reset` steps, which a later trial can take over."""

    services: SandboxServices
    # A digest of the sandbox's image, rendered variables, commands and seed steps.
    configuration: str
    initial_state: JsonObject  # the states before the first seed, which every reset must restore


class TrialHooks:
    """Lets a command such as `check` or `tools` observe or replace each trial's agent.

    The base class runs the agent and observes nothing.
    """

    should_grade = True  # if False, a trial goes from the run phase straight to cleanup
    keeps_work = False  # if True, the work of a plan is kept too

    def sandboxes_used(self, spec: TrialSpec) -> Collection[str]:
        """The sandboxes that the trial must create for these hooks, even if it has no other use."""
        return ()

    async def run_agent(self, trial: "Trial", agent: Agent, assignment: Assignment) -> None:
        await agent(assignment)

    def on_trial_end(self, trial: "Trial") -> None:
        """Inspect a trial that has ended. Secrets in `trial` are not redacted."""


@dataclass(kw_only=True)
class Run:
    """What all the trials of a run share."""

    id: str
    flags: Flags
    folder: RunFolder
    backend: Backend
    tasks: TaskGroup  # outlives every trial, and holds the streams and the MCP connections
    resources: Resources
    images: ImageCache
    host: HostMonitor
    secrets: Mapping[str, str]
    task_digest: str  # the digest of `task.json` as it was stored
    usage_meter: UsageMeter
    specs: Mapping[str, Spec]  # by name
    leftovers: LeftoverStore
    hooks: TrialHooks = field(default_factory=TrialHooks)
    # On a Ray worker, this sends each step of the trial to the driver, which has the run's folder.
    send_step: Callable[[StepLine], None] | None = None
    kept_trials: int = 0  # how many trials have had their sandboxes kept
    reference_cache: ReferenceCache = field(default_factory=ReferenceCache)
    # The MCP servers that have been asked which tools they withhold, as (spec, agent, service).
    asked_for_withheld: set[tuple[str, str, str]] = field(default_factory=set)
    # By spec name, how many trials have yet to deploy and so could reuse a sandbox.
    trials_awaiting_deploy: Counter[str] = field(default_factory=Counter)
    # The sandboxes that wait to be reused, by the names of the spec and the sandbox.
    idle_sandboxes: dict[tuple[str, str], list[ReusableSandbox]] = field(
        default_factory=lambda: defaultdict(list)
    )


@dataclass(kw_only=True)
class Trial:
    """The mutable state of one attempt at a trial.

    Dictionaries of sandboxes are keyed by role, which is a sandbox's name in the spec. The
    backend's name for a sandbox is its id.
    """

    run: Run
    spec: TrialSpec
    result: TrialResult
    transcript: Transcript
    scope: JsonObject  # the names that templates can use
    host_at_start: HostSample
    current_location: Location | None = None  # the part of the spec to blame if the phase breaks
    exit_stack: AsyncExitStack = field(default_factory=AsyncExitStack)  # closed in cleanup
    # What each sandbox starts from: its image, the agent's `install` on top, or persisted files.
    start_snapshots: dict[str, str] = field(default_factory=dict)
    has_persisted_files: bool = False  # a sandbox starts from the files of an earlier trial
    sandbox_ids: dict[str, str] = field(default_factory=dict)
    deployed: dict[str, SandboxServices] = field(default_factory=dict)
    reusable_sandboxes: dict[str, ReusableSandbox] = field(default_factory=dict)
    router: TrialServiceRouter = field(default_factory=TrialServiceRouter)
    mocks: dict[str, ToolServer] = field(default_factory=dict)
    remote_servers: dict[str, ToolServer] = field(default_factory=dict)
    may_lack_saved_values: bool = False  # set in a late teardown of a trial whose seed never ended
    last_seeded_turn: int = 1  # the last turn whose seed steps have run
    last_checked_turn: int = 0  # the last turn whose checks have been applied
    stopped_by: CheckOrStep | None = None  # the check or the seed step that ended the conversation
    agent_stopped_at: Location | None = None  # the step at which a plan stopped
    user_has_ended: bool = False  # a simulated user has given the end mark
    suspect_failures: dict[CheckOrStep, SuspectFailure] = field(default_factory=dict)
    # The control made the trial an error; a retry would give the agent a second chance.
    is_retry_forbidden: bool = False
    prompt: str | None = None  # rendered at the end of seed
    # The values of the states, by when they were read.
    readings: Readings = field(default_factory=dict)
    # Faults in MCP servers' replies to the agent.
    server_faults: list[str] = field(default_factory=list)
    # Damage that verify's own client found, by sandbox id.
    damage_in_verify: dict[str, str] = field(default_factory=dict)
    record_digests: dict[str, str] = field(default_factory=dict)  # by the record's path
    work: Work | None = None  # redacted, and up to date whenever checks are applied

    @property
    def sandboxes(self) -> dict[str, Sandbox]:
        return {name: services.sandbox for name, services in self.deployed.items()}

    @property
    def servers(self) -> dict[str, ToolServer]:
        """In the order of their names, so that a model's prompt is the same in every trial."""
        found = self.mocks | self.remote_servers
        for services in self.deployed.values():
            found |= services.servers
        return {name: found[name] for name in sorted(found)}

    @property
    def is_stopped(self) -> bool:
        return self.stopped_by is not None

    @property
    def was_graded(self) -> bool:
        """Whether grading ran to its end, which shows that the sandboxes were in working order."""
        return self.result.status in ("pass", "fail") and not self.result.wrecked

    @property
    def will_be_retried(self) -> bool:
        """Whether the trial ended in an error that `--retries` allows another attempt at.

        An error with a score arose after grading, so a retry would give the agent a second chance.
        """
        result = self.result
        has_retries_left = len(result.attempts) < self.run.flags.retries
        can_retry = has_retries_left and not (
            self.is_retry_forbidden or self.run.usage_meter.is_over_budget
        )
        return result.status == "error" and result.score is None and can_retry

    def step_context(self, sandboxes: Mapping[str, Sandbox] | None = None) -> StepContext:
        """The context for the runner's own steps, by default over the connections from deploy."""
        return StepContext.for_runner(sandboxes or self.sandboxes, self.servers)

    def env_of(self, sandbox: SandboxSpec, ports: Mapping[str, int]) -> dict[str, str]:
        """The variables that every command in the sandbox gets."""
        env = {sandbox.services[name].port_variable: str(port) for name, port in ports.items()}
        env |= self.deployed[sandbox.name].egress.env
        return env | render_env(sandbox.env, self.scope)

    def path(self, name: str) -> str:
        """The path of one of the trial's files, relative to the run's folder."""
        return f"{self.result.dir}/{name}"


def new_trial(run: Run, spec: TrialSpec, result: TrialResult) -> Trial:
    secrets = {name: run.secrets[name] for name in spec.secrets}
    return Trial(
        run=run,
        spec=spec,
        result=result,
        transcript=Transcript(spec.player.name),
        scope={**spec.vars, "secrets": secrets},
        host_at_start=sample_host(),
    )


@dataclass(frozen=True, slots=True)
class Job:
    """A trial that has yet to be run: one repeat of one case, for one agent."""

    spec: TrialSpec
    repeat: int  # from 1
    attempts: tuple[Attempt, ...] = ()  # earlier attempts, each of which ended in an error
    replay: Replay | None = None  # an earlier trial to play again, in place of an agent

    @property
    def agent(self) -> str:
        return self.replay.result.agent if self.replay else self.spec.player.name

    @property
    def id(self) -> str:
        spec = self.spec
        return f"{slug(spec.name)}.{slug(spec.case)}.{slug(self.agent)}.{self.repeat}"

    def new_result(self) -> TrialResult:
        """The result of an attempt in which nothing has gone wrong so far."""
        id = self.id
        return TrialResult(
            id=id,
            spec=self.spec.name,
            case=self.spec.case,
            agent=self.agent,
            repeat=self.repeat,
            dir=trial_dir(id),
            status="pass",
            attempts=list(self.attempts),
            tags=list(self.spec.tags) or UNSET,
        )


async def perform_logged_step(trial: Trial, step: Step, log: str) -> StepResult:
    """Perform a `seed` or `teardown` step, and add its output to `log` in the trial's folder."""
    result = await perform_step(step, render_arguments(step, trial.scope), trial.step_context())
    if step.kind != "read":
        trial.run.folder.write_log(trial.path(log), result.log)
    return result
