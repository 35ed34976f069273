"""A spec after loading: every default filled in and every reference known to be good.

Give a new field a default. The stored form then leaves it out of the specs that do not use it, so
earlier runs still match them.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypedDict

from vercel_eval.errors import Location, Problem
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.spec.host.sources import Source
from vercel_eval.spec.parts import walk

if TYPE_CHECKING:
    from vercel_eval.checks.kinds.base import CheckKind

PHASES = ("build", "deploy", "seed", "run", "grade", "verify", "cleanup")
SKIPPED = "skipped"  # the kind of a check that is off
BUILT_IN_TOOLS = ("terminal", "process", "files")
BUILT_IN_AGENTS = ("plan", "nop", "command", "model", "a2a")
OWN_TOOLS = "agent"  # the service under which a program's own tools appear

_USES_SECRETS = re.compile(r"\{[{%][^}]*\bsecrets\b")

# Text is a shell script and is never rendered; a tuple is a program and its arguments.
Command = str | tuple[str, ...]

# An outsider's agent or check, and its options. `with` cannot be the name of an attribute.
Plugin = TypedDict("Plugin", {"use": str, "with": JsonObject})


@dataclass(frozen=True, kw_only=True)
class Part:
    """A part of a spec that knows where it is written."""

    at: Location = field(compare=False, repr=False)


class Content(NamedTuple):
    """What a `write` step writes."""

    form: str  # text, json or from
    value: Any  # text, a JSON value or a `Source`, in that order


@dataclass(frozen=True, kw_only=True)
class Step(Part):
    kind: str  # call, run, write, read or respond
    target: Any  # the value of the key that names the kind: a `Command` for `run`, otherwise text
    sandbox: str  # empty for `call` and `respond`
    args: JsonObject
    env: Mapping[str, str]
    content: Content | None
    background: bool
    timeout: float | None
    save: str | None
    may_fail: bool
    when: str | None = None  # a template that the trial decides
    before_turn: int | None = None  # a seed step that waits for this turn of the conversation
    user: str | None = None  # whom a `run` step runs as

    @property
    def server(self) -> str | None:
        """The MCP service that a `call` goes to."""
        if self.kind != "call":
            return None
        return str(self.target).partition(".")[0]

    @property
    def source(self) -> Source | None:
        """The host files that a `write` copies."""
        if self.content and isinstance(self.content.value, Source):
            return self.content.value
        return None


Plan = tuple[Step, ...]


@dataclass(frozen=True, kw_only=True)
class Size:
    cpu: float | None = None
    memory: int | None = None  # bytes
    disk: int | None = None  # bytes


@dataclass(frozen=True, kw_only=True)
class Image(Part):
    name: str
    base: str | Mapping[str, str]  # a mapping gives one for each backend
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

    @property
    def url_variable(self) -> str:
        return "URL" + self.port_variable.removeprefix("PORT")

    @property
    def shows_readiness(self) -> bool:
        """Whether the runner has any way to tell that the service is up."""
        return bool(self.ready or self.mcp or self.port)


@dataclass(frozen=True, kw_only=True)
class RemoteServer(Part):
    """An MCP server that runs elsewhere. Its URL and its headers are templates."""

    name: str
    url: str
    headers: Mapping[str, str]
    timeout: float  # for the handshake
    disposable: bool = False  # `check` may invent calls to it


class Route(NamedTuple):
    """A service of another sandbox."""

    sandbox: str
    service: str

    def __str__(self) -> str:
        return f"{self.sandbox}.{self.service}"


@dataclass(frozen=True, kw_only=True)
class SandboxSpec(Part):
    name: str
    image: str | None
    size: Size
    network: str | tuple[str, ...]  # none, all, or the hosts that it may reach
    env: Mapping[str, str]
    services: Mapping[str, Service]
    tags: Mapping[str, str]
    broker: Mapping[str, Mapping[str, str]]  # headers to add, by host
    persist: str | None
    reset: tuple[Step, ...]
    reach: tuple[str, ...] = ()  # each is sandbox.service
    workdir: str | None = None

    @property
    def routes(self) -> list[Route]:
        return [Route(*entry.split(".")) for entry in self.reach]

    def waits_for(self, service: str) -> set[str]:
        """All that `service` starts after, directly or not. `seed` may be among them."""
        found: set[str] = set()
        pending = [service]
        while pending:
            name = pending.pop()
            if name in self.services:
                pending += set(self.services[name].after) - found
                found.update(self.services[name].after)
        return found


@dataclass(frozen=True, kw_only=True)
class State(Part):
    name: str
    step: Step
    format: str  # json, jsonl or text
    default: Json  # the value while the file does not exist
    store: str = "whole"  # or `changes`: how the records keep its readings
    defaults_to_null: bool = False  # the spec says so, and has not just left `default` out


@dataclass(frozen=True, kw_only=True)
class Model:
    id: str  # provider:name
    base_url: str | None = None
    key: str | None = None  # the name of the secret that holds it
    max_steps: int = 50
    max_tokens: int | None = None
    max_cost: float | None = None
    max_output_tokens: int | None = None
    temperature: float | None = None
    reasoning: str | None = None  # a level of effort
    settings: JsonObject = field(default_factory=dict, hash=False)  # more fields of each request

    @property
    def provider(self) -> str:
        return self.id.partition(":")[0]

    @property
    def name(self) -> str:
        """What the provider calls it."""
        return self.id.partition(":")[2]


@dataclass(frozen=True, kw_only=True)
class ToolRule:
    """Says that a program's own tool does what a built-in one does."""

    name: str  # a pattern of the program's names
    built_in: str
    args: Mapping[str, str]  # the program's name for each argument of the built-in tool
    matches: Mapping[str, str]  # by argument, a regular expression that it must match
    failed: str | None  # a regular expression that the result of a failed call matches


@dataclass(frozen=True, kw_only=True)
class Program(Part):
    run: Command
    env: Mapping[str, str]
    model: Model | None = None  # which it reaches through the relay
    speaks: tuple[str, ...] = ()  # protocols, the preferred one first; empty if that is not known
    provider_tools: bool = False  # it may use tools that run at the provider
    tools: tuple[ToolRule, ...] = ()


@dataclass(frozen=True, kw_only=True)
class User(Part):
    """The other side of a conversation: a script in `say`, or a `model` with a `prompt`."""

    say: tuple[str, ...]
    model: Model | None
    prompt: str
    max_turns: int


@dataclass(frozen=True, kw_only=True)
class AgentSpec(Part):
    sandbox: str
    tools: tuple[str, ...]  # patterns
    resources: tuple[str, ...] = ()  # patterns of service.URI
    prompts: tuple[str, ...] = ()  # patterns of service.prompt
    timeout: float
    keep_processes: bool
    plan: Plan | None
    command: Program | None
    model: Model | None
    system: str
    a2a: str | None  # the service that is the agent
    custom: Plugin | None
    user: User | None
    install: Image | None = None  # layered over the image of its sandbox
    run_as: str | None = None  # the user whose rights its commands and file tools have

    @property
    def scripted_turns(self) -> int:
        """The turns that come whatever the agent answers."""
        return min(self.turns, len(self.user.say) + 1) if self.user else 1

    @property
    def turns(self) -> int:
        """The most that its conversation can have."""
        return self.user.max_turns if self.user else 1

    @property
    def built_in_tools(self) -> list[str]:
        """The built-in services that `tools` names. No wildcard turns one on."""
        named = {pattern.partition(".")[0] for pattern in self.tools}
        return [name for name in BUILT_IN_TOOLS if name in named]


@dataclass(frozen=True, kw_only=True)
class NamedAgent(Part):
    """Who plays, apart from any task. With only a `system`, it is the task's own agent."""

    description: str = ""
    model: Model | None = None
    command: Program | None = None
    custom: Plugin | None = None
    system: str = ""
    install: Image | None = None
    secrets: tuple[str, ...] = ()  # that its own file lists


@dataclass(frozen=True, kw_only=True)
class Check(Part):
    name: str
    weight: float
    test: "CheckKind"
    when: str | None = None  # a template that the trial decides
    after_turn: int | None = None  # it is applied when that turn ends, and not at the end
    stop_below: float | None = None  # a lower score ends the conversation
    unreached: str = "fail"  # or `skip`: what it gives if the conversation is stopped before it

    @property
    def is_off(self) -> bool:
        """Whether the case's vars have turned it off."""
        return self.kind == SKIPPED

    @property
    def kind(self) -> str:
        """The key that names the kind in a spec, such as `response`."""
        return self.test.key

    @property
    def options(self) -> Mapping[str, Any]:
        """What stands under that key. A plug-in finds its own options in `options["with"]`."""
        return self.test.options()


class ChosenUser(NamedTuple):
    sandbox: str
    user: str
    at: Location


class ArtifactPath(NamedTuple):
    sandbox: str
    path: str


class Reference(NamedTuple):
    """The plan with whose outcome `same_as` compares, and the case that it belongs to."""

    case: str
    plan: Plan
    is_conversation: bool = False

    @property
    def actions(self) -> Plan:
        """The steps that bear on what the plan leaves. The words of an answer never do."""
        return tuple(
            replace(step, target="") if step.kind == "respond" else step
            for step in self.plan
            if self.is_action(step.kind, step.when)
        )

    def is_action(self, kind: str, when: str | None) -> bool:
        """An answer is one only where its `when` decides whether the plan ends there."""
        return kind != "respond" or (when is not None and not self.is_conversation)


@dataclass(frozen=True, kw_only=True)
class Acceptance(Part):
    """A finding of `check` that the author has decided to live with."""

    finding: str
    because: str


@dataclass(frozen=True, kw_only=True)
class Case(Part):
    id: str
    vars: JsonObject
    plan: Plan | None = None
    # By name, the fields of the task in which it differs from the spec's first case.
    own: Mapping[str, Any] = field(default_factory=dict)
    tags: tuple[str, ...] = field(default=(), compare=False)  # they stand in `vars` too
    accept: tuple[Acceptance, ...] = field(default=(), compare=False)
    # Set by `check`, whose variants have plans of their own and are held to the original's.
    reference: Reference | None = field(default=None, compare=False)


@dataclass(frozen=True, kw_only=True)
class Task(Part):
    """A world, a prompt and its scoring: what a `Spec` and each `TrialSpec` made from it share."""

    name: str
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
    artifacts: tuple[ArtifactPath, ...]
    timeouts: Mapping[str, float]  # by phase, where the spec gives one
    servers: Mapping[str, RemoteServer] = field(default_factory=dict)
    teardown: tuple[Step, ...] = ()
    jobs: int | None = None  # the most trials of the spec at once
    control: bool = True  # a grader's failure is held against a play without the agent
    blocked: tuple[str, ...] = ()  # reasons for which it may not be run
    # They are no part of the task's meaning, so results stay comparable when one is added.
    agents: Mapping[str, NamedAgent] = field(default_factory=dict, compare=False)

    @property
    def all_checks(self) -> tuple[Check, ...]:
        """Those that are scored, then those of `verify`."""
        return (*self.checks, *self.verify)

    @property
    def checks_against_plan(self) -> list[Check]:
        """Those that compare a state with what the plan leaves."""
        return [check for check in self.all_checks if check.test.needs.state_after_plan]

    @property
    def required_files(self) -> set[str]:
        """The states that are read from a file, and do not say what its absence means."""
        return {
            name
            for name, state in self.state.items()
            if state.step.kind == "read" and state.default is None and not state.defaults_to_null
        }

    @property
    def remote_states(self) -> list[State]:
        """Those that a check reads from a remote server."""
        checked = {check.test.needs.state for check in self.all_checks}
        states = [state for name, state in self.state.items() if name in checked]
        return [state for state in states if state.step.server in self.servers]

    @property
    def most_at_once(self) -> int | None:
        """`jobs`, or else 1 if trials would spoil each other's work on a remote server."""
        shares_a_server = bool(self.servers and (self.teardown or self.remote_states))
        return self.jobs or (1 if shares_a_server else None)

    @property
    def has_lasting_teardown(self) -> bool:
        """Whether `teardown` may undo something that outlives the sandboxes."""
        return bool(self.teardown and (self.servers or self.jobs == 1 or self._has_network))

    def tears_down(self, server: str) -> bool:
        """Whether a step of `teardown` can bear on that remote server."""
        return any(
            step.server == server or (self._has_network and step.server not in self.servers)
            for step in self.teardown
        )

    @property
    def _has_network(self) -> bool:
        return any(sandbox.network != "none" for sandbox in self.sandboxes.values())

    @property
    def services(self) -> Iterator[tuple[SandboxSpec, Service]]:
        for sandbox in self.sandboxes.values():
            for service in sandbox.services.values():
                yield sandbox, service

    @property
    def used_images(self) -> list[Image]:
        used = {sandbox.image for sandbox in self.sandboxes.values()}
        return [image for image in self.images.values() if image.name in used]

    @property
    def chosen_users(self) -> list[ChosenUser]:
        """Those that the agent and the graders run as."""
        found = [(self.agent.sandbox, self.agent.run_as, self.agent.at)]
        for check in self.all_checks:
            grader = check.test.needs.grader
            if grader:
                found.append((grader.sandbox, grader.user, check.at))
        return [ChosenUser(sandbox, user, at) for sandbox, user, at in found if user]

    def reached_by(self, sandbox: SandboxSpec) -> dict[Route, Service]:
        return {
            route: self.sandboxes[route.sandbox].services[route.service] for route in sandbox.routes
        }

    def seed_before(self, turn: int) -> list[Step]:
        return [step for step in self.seed if (step.before_turn or 1) == turn]

    def checks_after(self, turn: int | None) -> list[Check]:
        """The scored checks of that turn. None stands for the end."""
        return [check for check in self.checks if check.after_turn == turn]

    def states_of(self, name: str) -> list[State]:
        """The states that are read from the sandbox `name` or from one of its services."""
        services = self.sandboxes[name].services
        return [
            state
            for state in self.state.values()
            if state.step.sandbox == name or state.step.server in services
        ]

    def gives_secrets_to(self, name: str) -> bool:
        """Whether a secret may end up among the files of the sandbox `name`."""
        if not self.secrets:
            return False
        sandbox = self.sandboxes[name]
        given: list[object] = [sandbox.env, sandbox.services]
        given += [step for step in (*self.seed, *self.teardown) if step.sandbox == name]
        steps = (*self.seed, *self.teardown, *(self.agent.plan or ()))
        given += [step for step in steps if step.server in sandbox.services]
        for check in self.all_checks:
            grader = check.test.needs.grader
            if grader and grader.sandbox == name:
                given.append(check)
        if name == self.agent.sandbox:
            given += [self.prompt, self.agent]
        return any(isinstance(part, str) and _USES_SECRETS.search(part) for part in walk(given))


@dataclass(frozen=True, kw_only=True)
class Spec(Task):
    """A task, with the cases that it is run on. Its own fields are those of the first case."""

    path: Path = field(compare=False)
    description: str
    vars: JsonObject
    cases: tuple[Case, ...]
    trials: int
    tags: tuple[str, ...] = ()
    accept: tuple[Acceptance, ...] = field(default=(), compare=False)  # no result depends on it
    bases: tuple[Path, ...] = field(default=(), compare=False)  # the files that it extends
    is_shaped_by_cases: bool = field(default=False, compare=False)  # they fill slots or add checks
    # Where each key is written, for the keys that are within no list.
    places: Mapping[tuple[str, ...], Location] = field(
        default_factory=dict, compare=False, repr=False
    )
    sources: tuple[Source, ...] = field(default=(), compare=False)
    warnings: tuple[Problem, ...] = field(default=(), compare=False)
    # The agents that a run brings to it, from a file, the Python API or a preset.
    guests: Mapping[str, NamedAgent] = field(default_factory=dict, compare=False)

    def for_case(self, case: Case) -> Self:
        """The spec as it would be if `case` were its only one."""
        return replace(self, **case.own, cases=(replace(case, own={}),))

    @property
    def variants(self) -> list[Self]:
        """One spec for each distinct task, with the cases that have it."""
        if not any(case.own for case in self.cases):
            return [self]
        groups: dict[int, list[Case]] = {}
        for case in self.cases:
            # The loader gives cases with the same task the very same mapping.
            groups.setdefault(id(case.own) if case.own else 0, []).append(case)
        return [
            replace(self, **cases[0].own, cases=tuple(replace(case, own={}) for case in cases))
            for cases in groups.values()
        ]

    def plan_of(self, case: Case) -> Plan | None:
        """The case's own plan, or else the spec's."""
        return self.agent_of(case).plan if case.plan is None else case.plan

    def tags_of(self, case: Case) -> tuple[str, ...]:
        return tuple(sorted({*self.tags, *case.tags}))

    def agent_of(self, case: Case) -> AgentSpec:
        agent: AgentSpec = case.own.get("agent", self.agent)
        return agent

    def named_agents(self, case: Case) -> dict[str, NamedAgent]:
        return {**case.own.get("agents", self.agents), **self.guests}

    def reference_of(self, case: Case) -> Reference:
        is_conversation = self.agent_of(case).user is not None
        return case.reference or Reference(case.id, self.plan_of(case) or (), is_conversation)

    @cached_property
    def digest(self) -> str:
        """A hash that is the same for two specs if and only if they mean the same."""
        from vercel_eval.records.stored_form import spec_digest

        return spec_digest(self)
