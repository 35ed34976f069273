"""A spec after loading: every default filled in and every reference known to be good."""

import dataclasses
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from vercel_eval.errors import Location, Problem
from vercel_eval.spec.sources import Source
from vercel_eval.text import digest

PHASES = ("build", "deploy", "seed", "run", "grade", "verify", "cleanup")
BUILT_IN_TOOLS = ("terminal", "process", "files")
MATCHERS = ("equals", "contains", "not_contains", "matches", "schema", "min", "max")

# Text is a shell script and is never rendered; a tuple is a program and its arguments.
Command = str | tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Part:
    at: Location = field(compare=False, repr=False)


@dataclass(frozen=True, kw_only=True)
class Step(Part):
    kind: str
    target: Any  # the value of the key that names the kind
    sandbox: str
    args: Mapping[str, Any]
    env: Mapping[str, str]
    content: tuple[str, Any] | None  # of a write: ("text", str), ("json", value) or ("from", Source)
    background: bool
    timeout: float | None
    save: str | None
    may_fail: bool

    @property
    def server(self) -> str | None:
        return str(self.target).partition(".")[0] if self.kind == "call" else None


@dataclass(frozen=True, kw_only=True)
class Size:
    cpu: float | None = None
    memory: int | None = None  # bytes
    disk: int | None = None


@dataclass(frozen=True, kw_only=True)
class Image(Part):
    name: str
    base: str | Mapping[str, str]
    apt: tuple[str, ...]
    pip: tuple[str, ...]
    npm: tuple[str, ...]
    copy: Mapping[str, Source]
    run: tuple[str, ...]
    builder: Size
    dockerfile: Source | None
    context: Source | None

    @property
    def needs_python(self) -> bool:
        return bool(self.pip) or self.base in ("python", "python3.13")

    @property
    def needs_node(self) -> bool:
        return bool(self.npm) or self.base in ("node", "node22", "node24")


@dataclass(frozen=True, kw_only=True)
class Service(Part):
    name: str
    run: Command
    env: Mapping[str, str]
    port: int | None
    user: str | None
    ready: Step | None
    after: tuple[str, ...]
    mcp: str | None  # "stdio", or the HTTP path
    protocol: str | None
    timeout: float

    @property
    def port_variable(self) -> str:
        return "PORT_" + self.name.upper().replace("-", "_")


@dataclass(frozen=True, kw_only=True)
class SandboxSpec(Part):
    name: str
    image: str | None
    size: Size
    network: str | tuple[str, ...]
    env: Mapping[str, str]
    services: Mapping[str, Service]
    tags: Mapping[str, str]
    broker: Mapping[str, Mapping[str, str]]
    persist: str | None
    reset: tuple[Step, ...]

    def waits_for(self, service: str) -> set[str]:
        """All that `service` starts after, directly or not; `seed` may be among them."""
        found: set[str] = set()
        pending = [service]
        while pending:
            if (name := pending.pop()) in self.services:
                pending += set(self.services[name].after) - found
                found.update(self.services[name].after)
        return found


@dataclass(frozen=True, kw_only=True)
class State(Part):
    name: str
    step: Step
    format: str
    default: Any


@dataclass(frozen=True, kw_only=True)
class Program(Part):
    run: Command
    env: Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class Model:
    id: str  # provider:name
    base_url: str | None = None
    max_steps: int = 50
    max_tokens: int | None = None
    max_cost: float | None = None
    max_output_tokens: int | None = None
    temperature: float | None = None


@dataclass(frozen=True, kw_only=True)
class User(Part):
    say: tuple[str, ...]
    model: Model | None
    prompt: str
    max_turns: int


@dataclass(frozen=True, kw_only=True)
class AgentSpec(Part):
    sandbox: str
    tools: tuple[str, ...]
    timeout: float
    keep_processes: bool
    plan: tuple[Step, ...] | None
    command: Program | None
    model: Model | None
    system: str
    a2a: str | None
    custom: Mapping[str, Any] | None  # `use` and `with`
    user: User | None

    @property
    def default(self) -> str:
        """A real agent runs instead of the plan."""
        if self.model:
            return f"model:{self.model.id}"
        return "command" if self.command else "a2a" if self.a2a else self.custom["use"] if self.custom else "plan"

    @property
    def built_in_tools(self) -> list[str]:
        return [name for name in BUILT_IN_TOOLS if any(each.partition(".")[0] == name for each in self.tools)]

    def played_by(self, agent: str) -> "AgentSpec":
        """With the model of `--agent model:ID`. The spec's limits stay, and its address if the provider is the same."""
        if not (id := agent.partition(":")[2]):
            return self
        model = self.model or Model(id=id)
        base_url = model.base_url if model.id.partition(":")[0] == id.partition(":")[0] else None
        return dataclasses.replace(self, model=dataclasses.replace(model, id=id, base_url=base_url))


@dataclass(frozen=True, kw_only=True)
class Check(Part):
    name: str
    weight: float
    kind: str
    options: Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Case(Part):
    id: str
    vars: Mapping[str, Any]
    plan: tuple[Step, ...] | None = None


@dataclass(frozen=True, kw_only=True)
class Spec(Part):
    path: Path = field(compare=False)
    name: str
    description: str
    vars: Mapping[str, Any]
    cases: tuple[Case, ...]
    trials: int
    secrets: tuple[str, ...]
    images: Mapping[str, Image]
    sandboxes: Mapping[str, SandboxSpec]
    seed: tuple[Step, ...]
    state: Mapping[str, State]
    prompt: str
    agent: AgentSpec
    pass_at: float
    checks: tuple[Check, ...]
    verify: tuple[Check, ...]
    artifacts: tuple[tuple[str, str], ...]  # each a sandbox and a path
    timeouts: Mapping[str, float]
    sources: tuple[Source, ...] = field(compare=False)
    warnings: tuple[Problem, ...] = field(default=(), compare=False)

    @property
    def services(self) -> Iterator[tuple[SandboxSpec, Service]]:
        return ((sandbox, service) for sandbox in self.sandboxes.values() for service in sandbox.services.values())

    @property
    def used_images(self) -> list[Image]:
        used = {sandbox.image for sandbox in self.sandboxes.values()}
        return [image for image in self.images.values() if image.name in used]

    def plan_of(self, case: Case) -> tuple[Step, ...] | None:
        return self.agent.plan if case.plan is None else case.plan

    def states_of(self, name: str) -> list[State]:
        sandbox = self.sandboxes[name]
        return [
            each for each in self.state.values() if each.step.sandbox == name or each.step.server in sandbox.services
        ]

    def gives_secrets_to(self, name: str) -> bool:
        """Whether a secret may end up among the files of sandbox `name`."""
        sandbox = self.sandboxes[name]
        parts = [
            sandbox.env,
            sandbox.services,
            [step for step in self.seed if step.sandbox == name],
            [step for step in (*self.seed, *(self.agent.plan or ())) if step.server in sandbox.services],
            [check for check in (*self.checks, *self.verify) if check.options.get("sandbox") == name],
            [self.prompt, self.agent] if name == self.agent.sandbox else [],
        ]
        return bool(self.secrets and re.search(r"\{[{%][^}]*\bsecrets\b", str(meaning(parts))))

    @cached_property
    def digest(self) -> str:
        return digest(meaning(self))


def meaning(value: Any) -> Any:
    """The JSON form of any part of a spec: positions left out, host files standing as their hashes."""
    if isinstance(value, Source):
        return {"sha256": value.digest}
    if dataclasses.is_dataclass(value):
        return {each.name: meaning(getattr(value, each.name)) for each in dataclasses.fields(value) if each.compare}
    if isinstance(value, Mapping):
        return {key: meaning(each) for key, each in value.items()}
    return [meaning(each) for each in value] if isinstance(value, list | tuple) else value
