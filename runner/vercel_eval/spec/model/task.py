"""A task: all of a spec that one case needs in order to be run."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from vercel_eval.errors import Location
from vercel_eval.spec.introspection import walk
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.edits import Assessment, Edit, Effect, costlier, narrowed, widened
from vercel_eval.spec.keys.key import FilledAs, Group, Key, Merge, Part, spec_key
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.keys.value_types import (
    BOOLEAN,
    DURATION,
    FRACTION,
    IDENTIFIER,
    LONG_TEXT,
    NAME,
    TEXT,
    list_of,
    mapping_of,
    mapping_with,
    object_of,
    or_text,
    sorted_set,
    text,
    whole_number,
)
from vercel_eval.spec.model.agents import (
    NAMED_AGENTS,
    AgentSpec,
    NamedAgent,
    assess_named_agents_edit,
)
from vercel_eval.spec.model.checks import METRICS, SCORED_CHECKS, VERIFY_CHECKS, Check
from vercel_eval.spec.model.images import IMAGE, Image
from vercel_eval.spec.model.mocks import (
    MOCK,
    Mock,
    assess_mocks_edit,
    check_mock_names,
    mock_schemas,
    state_of_mock,
)
from vercel_eval.spec.model.sandboxes import (
    SANDBOX,
    Route,
    SandboxSpec,
    assess_sandboxes_edit,
    check_reach,
)
from vercel_eval.spec.model.services import REMOTE_SERVER, RemoteServer, Service, mcp_services
from vercel_eval.spec.model.steps import State, Step, read_steps, step_list
from vercel_eval.spec.model.triggers import TRIGGERS, Trigger, assess_triggers_edit
from vercel_eval.spec.model.work import WorkSpec
from vercel_eval.spec.templates.names import TemplateNames

PHASES = ("build", "deploy", "seed", "run", "grade", "verify", "cleanup")
DEFAULT_SANDBOX = "main"
TRIAL_COUNT = whole_number(minimum=1, maximum=100_000)
_SCORING = Group("scoring", "How the work is scored.")
_USES_SECRETS = re.compile(r"\{[{%][^}]*\bsecrets\b")


class ChosenUser(NamedTuple):
    """A user that the spec names for the agent or for a grader to run as."""

    sandbox: str
    user: str
    at: Location


class ArtifactPath(NamedTuple):
    sandbox: str
    path: str


def _read_artifact(place: SpecValue, declared: Declarations) -> ArtifactPath:
    """The sandbox is left empty where it is the agent's."""
    sandbox = declared.sandbox(place) if "sandbox" in place else ""
    return ArtifactPath(sandbox, place["path"].get(place.value))


_ARTIFACT = or_text(
    mapping_with(
        {
            "sandbox": Key(TEXT, "Where it is. Default: the agent's sandbox.", default=None),
            "path": Key(TEXT, "A file or folder."),
        },
        description="A path, or a mapping with `sandbox` and `path`.",
    ),
    TEXT,
).read_by(_read_artifact)

# The deadline of the run phase follows from `agent.timeout`.
_DEADLINES = mapping_with(
    {
        phase: Key(DURATION, f"The deadline of {phase}.", default=None)
        for phase in PHASES
        if phase != "run"
    }
).read_by(mapping_of(DURATION).read)


def _assess_secrets_edit(edit: Edit) -> Assessment:
    gained = sorted(set(edit.new) - set(edit.old))
    if gained:
        return widened(f"the spec can now read {', '.join(gained)}")
    return narrowed("the spec reads fewer secrets")


def _assess_servers_edit(edit: Edit) -> Assessment:
    (name,) = edit.within
    if edit.is_set:
        return widened(f"the runner connects to `{name}`, whose tools the agent may get")
    return narrowed(f"the runner no longer connects to `{name}`")


def _assess_timeouts_edit(edit: Edit) -> Assessment | None:
    return costlier("the phase may take longer") if edit.new > edit.old else None


def _assess_blocked_edit(edit: Edit) -> Assessment | None:
    return None if edit.new else Assessment(Effect.CHANGED, "the spec can be run now")


@dataclass(frozen=True, kw_only=True)
class Task(Part):
    """A world, a prompt and its scoring: what a `Spec` and each `TrialSpec` made from it share."""

    name: str = spec_key(
        text(minLength=1, maxLength=100), "The eval's name in results and reports."
    )
    jobs: int | None = spec_key(
        TRIAL_COUNT,
        "The most trials of this spec that run at once. Default: 1 if a remote server is torn down "
        "or its state is checked, otherwise no limit.",
        default=None,
        affects_results=False,
    )
    blocked: tuple[str, ...] = spec_key(
        list_of(TEXT),
        "Reasons why the spec may not be run yet. `run` refuses it until they are removed.",
        default=(),
        merge=Merge.APPEND,
        on_edit=_assess_blocked_edit,
        affects_results=False,
    )
    secrets: tuple[str, ...] = spec_key(
        list_of(IDENTIFIER, into=sorted_set),
        "Host variables, usable as {{ secrets.NAME }} and redacted in all output.",
        default=(),
        merge=Merge.APPEND_NEW,
        on_edit=_assess_secrets_edit,
    )
    images: Mapping[str, Image] = spec_key(
        mapping_of(IMAGE, names=NAME),
        "The images that sandboxes start from, by name.",
        default={},
        merge=Merge.NULL_REMOVES,
        phase="build",
    )
    sandboxes: Mapping[str, SandboxSpec] = spec_key(
        mapping_of(SANDBOX, names=NAME),
        "The sandboxes of each trial, by name. Default: one plain sandbox named main.",
        default={},
        merge=Merge.NULL_REMOVES,
        on_edit=assess_sandboxes_edit,
        phase="deploy",
    )
    servers: Mapping[str, RemoteServer] = spec_key(
        mapping_of(REMOTE_SERVER, names=NAME),
        "MCP servers that run elsewhere, by name. The runner connects to them, so their headers "
        "enter no sandbox.",
        default={},
        merge=Merge.NULL_REMOVES,
        on_edit=_assess_servers_edit,
        phase="deploy",
    )
    mocks: Mapping[str, Mock] = spec_key(
        mapping_of(MOCK, names=NAME),
        "Tools that the runner serves from data and rules, by name. Each mock is also a state.",
        default={},
        merge=Merge.NULL_REMOVES,
        on_edit=assess_mocks_edit,
        phase="deploy",
    )
    teardown: tuple[Step, ...] = spec_key(
        step_list(),
        "Steps at the start of cleanup, which run after a failure too.",
        default=(),
        merge=Merge.APPEND,
        phase="cleanup",
    )
    seed: tuple[Step, ...] = spec_key(
        step_list(),
        "Steps that prepare the trial before the agent starts.",
        default=(),
        merge=Merge.APPEND,
        phase="seed",
    )
    state: Mapping[str, State] = spec_key(
        mapping_of(object_of(State, description="A step whose text is the state."), names=NAME),
        "What the runner reads after seed and after run, never through the agent, by name.",
        default={},
        merge=Merge.NULL_REMOVES,
        phase="grade",
    )
    prompt: str = spec_key(
        LONG_TEXT,
        "The task as the agent gets it: text, or {from: FILE}. Rendered. It may be left out only "
        "where a simulated user answers `agent.greeting`.",
        default="",
        always_stored=True,
        phase="run",
    )
    agent: AgentSpec = spec_key(
        object_of(AgentSpec),
        "Who does the task, and with what.",
        merge=Merge.NULL_REMOVES,
        phase="run",
    )
    # Named agents are no part of the task, so adding one leaves the others' results comparable.
    agents: Mapping[str, NamedAgent] = spec_key(
        NAMED_AGENTS,
        "Agents by name. --agent NAME picks one, and without it all of them run.",
        default={},
        is_stored=False,
        merge=Merge.NULL_REMOVES,
        on_edit=assess_named_agents_edit,
        affects_results=False,
        phase="run",
    )
    triggers: tuple[Trigger, ...] = spec_key(
        TRIGGERS,
        "Faults, delays, injections and events that certain calls of the agent bring about.",
        default=(),
        merge=Merge.APPEND,
        on_edit=assess_triggers_edit,
        phase="run",
    )
    pass_at: float = spec_key(FRACTION, "The least score that passes.", default=1.0, group=_SCORING)
    control: bool = spec_key(
        BOOLEAN,
        "When a grader or a `before_turn` step fails, play the case without the agent to find out "
        "whose fault that is.",
        default=True,
        group=_SCORING,
    )
    checks: tuple[Check, ...] = spec_key(
        SCORED_CHECKS,
        "At least one check. The score is their weighted mean.",
        group=_SCORING,
        merge=Merge.BY_NAME,
    )
    verify: tuple[Check, ...] = spec_key(
        VERIFY_CHECKS,
        "Checks that carry no weight and must all hold, made after reconnecting to the sandboxes.",
        default=(),
        merge=Merge.BY_NAME,
    )
    metrics: tuple[Check, ...] = spec_key(
        METRICS,
        "Checks that are measured and reported, and never decide pass or fail.",
        default=(),
        merge=Merge.BY_NAME,
    )
    timeouts: Mapping[str, float] = spec_key(
        _DEADLINES,
        "Deadlines of phases, in place of those derived from the steps' own limits. A phase that "
        "misses its deadline is an error.",
        default={},
        filled=FilledAs.VALUE,
        on_edit=_assess_timeouts_edit,
    )
    artifacts: tuple[ArtifactPath, ...] = spec_key(
        list_of(_ARTIFACT),
        "Files or folders to collect into the trial's objects/ after grading.",
        default=(),
        filled=FilledAs.SANDBOX_PATHS,
        merge=Merge.APPEND_NEW,
        affects_results=False,
        phase="cleanup",
    )
    work: WorkSpec = spec_key(
        object_of(WorkSpec),
        "Which of the files that the agent changes are kept.",
        default=WorkSpec(),
        phase="run",
    )

    @property
    def user_opens(self) -> bool:
        """Whether the user's answer to the greeting takes the place of the prompt."""
        return bool(self.agent.greeting and self.agent.user and not self.prompt)

    @property
    def all_checks(self) -> tuple[Check, ...]:
        """The checks that decide the verdict: the scored checks, then those of `verify`."""
        return (*self.checks, *self.verify)

    @property
    def checks_and_metrics(self) -> tuple[Check, ...]:
        """Every check and metric that a trial applies."""
        return (*self.all_checks, *self.metrics)

    def with_items(self, names: Iterable[str]) -> set[str]:
        """`names`, and the checks and metrics that those combine, at any depth."""
        items = self._items
        found: set[str] = set()
        pending = set(names)
        while pending:
            found |= pending
            pending = {item for name in pending for item in items.get(name, ())} - found
        return found

    @property
    def checks_needing_a_model(self) -> set[str]:
        """The checks and metrics that read what the agent's model was sent, directly or not."""
        every = self.checks_and_metrics
        readers = {check.name for check in every if check.test.needs.sent}
        return {it.name for it in every if readers and readers & self.with_items([it.name])}

    @cached_property
    def _items(self) -> dict[str, tuple[str, ...]]:
        return {check.name: check.test.needs.results for check in self.checks_and_metrics}

    @property
    def states_of_metrics(self) -> set[str]:
        """The states that a metric names, whether it is on or off."""
        names = (metric.test.named_state for metric in self.metrics)
        return {name for name in names if name}

    @property
    def required_states(self) -> set[str]:
        """The states that fail a trial if unreadable: all but those that only metrics name."""
        checked = {check.test.needs.state for check in self.all_checks}
        return self.state.keys() - (self.states_of_metrics - checked)

    @property
    def checks_against_plan(self) -> list[Check]:
        """The checks and metrics that compare a state with what the plan leaves."""
        return [check for check in self.checks_and_metrics if check.test.needs.state_after_plan]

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
        """The states that a check reads from a remote server."""
        checked = {check.test.needs.state for check in self.checks_and_metrics}
        states = [state for name, state in self.state.items() if name in checked]
        return [state for state in states if state.step.server in self.servers]

    @property
    def servers_of_checks(self) -> set[str]:
        """The remote servers whose tools a check or a metric calls."""
        return self.servers.keys() & {check.test.needs.server for check in self.checks_and_metrics}

    @property
    def most_at_once(self) -> int | None:
        """`jobs`, or else 1 if trials would spoil each other's work on a remote server."""
        is_graded_there = self.remote_states or self.servers_of_checks
        shares_a_server = bool(self.servers and (self.teardown or is_graded_there))
        return self.jobs or (1 if shares_a_server else None)

    @property
    def has_lasting_teardown(self) -> bool:
        """Whether `teardown` may undo something that outlives the sandboxes."""
        return bool(self.teardown and (self.servers or self.jobs == 1 or self._has_network))

    def lasting_servers(self) -> list[str]:
        """The remote servers on which a call's effect stays: not `disposable`, never torn down."""
        servers = self.servers.items()
        return [name for name, it in servers if not (it.disposable or self.tears_down(name))]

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
        """The users that the agent and the graders run as."""
        found = [(self.agent.sandbox, self.agent.run_as, self.agent.at)]
        for check in self.checks_and_metrics:
            grader = check.test.needs.grader
            if grader:
                found.append((grader.sandbox, grader.user, check.at))
        return [ChosenUser(sandbox, user, at) for sandbox, user, at in found if user]

    def reached_by(self, sandbox: SandboxSpec) -> dict[Route, Service]:
        return {
            route: self.sandboxes[route.sandbox].services[route.service] for route in sandbox.routes
        }

    def with_reached(self, names: Iterable[str]) -> set[str]:
        """These sandboxes, and all that they lead to over `reach`."""
        found = set(names)
        pending = list(found)
        while pending:
            reached = {route.sandbox for route in self.sandboxes[pending.pop()].routes}
            pending += reached - found
            found |= reached
        return found

    @property
    def trigger_steps(self) -> list[Step]:
        return [step for trigger in self.triggers for step in trigger.then]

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
        for part in walk([getattr(self, field) for field in Task.field_keys()]):
            if isinstance(part, Step) and (part.sandbox == name or part.server in sandbox.services):
                given.append(part)
        for check in self.checks_and_metrics:
            grader = check.test.needs.grader
            if (grader and grader.sandbox == name) or check.test.needs.server in sandbox.services:
                given.append(check)
        if name == self.agent.sandbox:
            given += [self.prompt, self.agent]
        return any(isinstance(part, str) and _USES_SECRETS.search(part) for part in walk(given))


def read_task(root: SpecValue, names: TemplateNames) -> tuple[Task, Declarations]:
    """The task, and what a case's own plan can refer to.

    Only the keys that declare names for later keys, or depend on their order, are read by name.
    """
    sandbox_names = root["sandboxes"].names or [DEFAULT_SANDBOX]
    services = mcp_services(root["sandboxes"])
    declared = Declarations(names, sandbox_names, services, images=root["images"].names)
    images = mapping_of(IMAGE).read(root["images"], declared)
    servers = mapping_of(REMOTE_SERVER).read(root["servers"], declared)
    sandboxes = {
        name: SandboxSpec.read(root["sandboxes"][name], declared) for name in sandbox_names
    }
    for name, sandbox in sandboxes.items():
        check_reach(root["sandboxes"][name]["reach"], sandbox, sandboxes)
    check_mock_names(root)
    mocks = mock_schemas(root)
    declared = replace(declared, servers=[*services, *servers, *mocks], mock_tools=mocks)
    seed, names = read_steps(root["seed"], replace(declared, in_seed=True))

    # All the other keys can use what the seed steps save.
    declared = replace(declared, names=names, states=[*root["state"].names, *mocks])
    task = Task.from_keys(
        root, declared, images=images, servers=servers, sandboxes=sandboxes, seed=seed
    )
    agent = task.agent
    if "prompt" not in root and not (agent.greeting and agent.user and agent.user.model):
        hint = "only a `user` with a `model` can answer the greeting"
        hint = hint if agent.greeting else Task.field_keys()["prompt"].description
        root.report_missing("`prompt` is missing", hint)
    if agent.sandbox in sandboxes:
        own_services = sandboxes[agent.sandbox].services
        root["agent"]["a2a"].refers("service in the agent's sandbox named", own_services)
    if task.blocked:
        root["blocked"].warn("`run` refuses this spec until `blocked` is removed")
    artifacts = [each._replace(sandbox=each.sandbox or agent.sandbox) for each in task.artifacts]
    state = {name: state_of_mock(name, mock) for name, mock in task.mocks.items()}
    return replace(task, artifacts=tuple(artifacts), state={**task.state, **state}), declared
