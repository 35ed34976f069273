"""What the phases work on: the run that all trials share, and one trial's own state."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from anyio.abc import TaskGroup

from vercel_eval.backends.protocol import Backend, Settings
from vercel_eval.engine.images import Images
from vercel_eval.engine.resources import Resources
from vercel_eval.engine.services import Services
from vercel_eval.errors import Location
from vercel_eval.gateway.tools import Server, call_tool
from vercel_eval.records.folder import RunFolder
from vercel_eval.records.results import Record, TrialResult
from vercel_eval.records.transcript import Transcript
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.spec.model import Case, Spec
from vercel_eval.steps import Stage


@dataclass(frozen=True, kw_only=True)
class Options:
    backend: Settings = field(default_factory=lambda: {"name": "local"})
    agents: tuple[str, ...] = ()  # by default, the spec's own
    cases: tuple[str, ...] = ()  # by default, all
    trials: int | None = None
    shard: tuple[int, int] = (1, 1)
    retries: int = 0
    fail_fast: bool = False
    min_pass_rate: float | None = None
    ray: str | None = None  # a cluster's address
    resume: Path | None = None  # the folder of the run to go on with
    invocation: Mapping[str, Any] = field(default_factory=dict)  # recorded, so that a resume need not repeat it
    jobs: int | None = None
    allow_unisolated: bool = False
    keep: str = "failed"
    output: Path | None = None


@dataclass(frozen=True, slots=True)
class Job:
    """One trial that is to be run."""

    id: str
    spec: Spec
    case: Case
    agent: str
    repeat: int
    attempts: tuple[Record, ...] = ()  # the earlier ones, which ended in error


@dataclass(frozen=True)
class Spare:
    """A sandbox that can be reused."""

    services: Services
    setup: str  # a digest of its rendered configuration
    state: Mapping[str, Any]  # when it was first deployed


@dataclass
class Run:
    id: str
    options: Options
    folder: RunFolder
    backend: Backend
    tasks: TaskGroup  # outlives every trial; holds the streams and the MCP connections
    resources: Resources
    images: Images
    secrets: Mapping[str, str]
    task_digest: str = ""
    kept_trials: int = 0
    unstarted: Counter[str] = field(default_factory=Counter)  # trials that may yet want a spare, by spec
    spares: defaultdict[tuple[str, str], list[Spare]] = field(default_factory=lambda: defaultdict(list))


@dataclass
class Trial:
    run: Run
    job: Job
    result: TrialResult
    transcript: Transcript
    scope: dict[str, Any]  # for templates
    doing: Location | None = None  # the part of the spec to blame if the phase misses its deadline
    snapshots: dict[str, str] = field(default_factory=dict)  # what each sandbox starts from
    held: AsyncExitStack = field(default_factory=AsyncExitStack)  # let go in cleanup
    names: dict[str, str] = field(default_factory=dict)  # the backend's name for each sandbox
    deployed: dict[str, Services] = field(default_factory=dict)
    spares: dict[str, Spare] = field(default_factory=dict)
    prompt: str | None = None
    readings: dict[str, dict[str, Any]] = field(default_factory=dict)  # of `state`, by phase
    missing_programs: dict[str, list[str]] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)  # of the records stored so far

    @property
    def spec(self) -> Spec:
        return self.job.spec

    @property
    def sandboxes(self) -> dict[str, Sandbox]:
        return {name: services.sandbox for name, services in self.deployed.items()}

    @property
    def servers(self) -> dict[str, Server]:
        return {name: server for services in self.deployed.values() for name, server in services.servers.items()}

    @property
    def will_be_retried(self) -> bool:
        """Not once there is a score: only cleanup broke, and a second try would be a second chance."""
        result = self.result
        return result.status == "error" and result.score is None and len(self.job.attempts) < self.run.options.retries

    def stage(self, sandboxes: Mapping[str, Sandbox] | None = None) -> Stage:
        """For the runner's own steps."""
        return Stage(sandboxes or self.sandboxes, lambda *call: call_tool(self.servers, *call))

    def path(self, name: str) -> str:
        return f"{self.result.dir}/{name}"

    def store(self, name: str, value: Any, *, redact: bool = True) -> None:
        self.digests[self.path(name)] = self.run.folder.write(self.path(name), value, redact=redact)

    def store_context(self) -> None:
        """Word for word, because verify reconnects from it. It holds only names that the runner made up."""
        ports = {name: services.ports for name, services in self.deployed.items()}
        sandboxes = {name: {"name": id, "ports": ports.get(name, {})} for name, id in self.names.items()}
        self.store("context.json", {"backend": dict(self.run.backend.settings), "sandboxes": sandboxes}, redact=False)

    def store_instance(self) -> None:
        job = self.job
        about = {"id": job.id, "task": job.spec.name, "task_digest": job.spec.digest, "case": job.case.id}
        self.store(
            "task-instance.json",
            about | {"agent": job.agent, "vars": job.case.vars, "prompt": self.prompt, "saved": self.saved},
        )

    @property
    def saved(self) -> dict[str, Any]:
        return {step.save: self.scope[step.save] for step in self.spec.seed if step.save and step.save in self.scope}

    def store_trajectory(self) -> None:
        self.store("trajectory.json", self.transcript.atif(f"{self.run.id}/{self.job.id}"))
