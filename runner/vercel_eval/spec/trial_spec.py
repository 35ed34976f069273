"""Resolves a spec for one case and one agent into the `TrialSpec` that the phases read."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property

from vercel_eval.json_types import JsonObject
from vercel_eval.spec.host.files import Source
from vercel_eval.spec.host.skills import Skill
from vercel_eval.spec.introspection import Unwritten, UnwrittenCount, UnwrittenSeconds
from vercel_eval.spec.model import (
    AgentSpec,
    Case,
    Check,
    Image,
    Model,
    NamedAgent,
    Reference,
    SandboxSpec,
    Spec,
    Task,
)
from vercel_eval.spec.model.models import PROVIDER_OPTIONS
from vercel_eval.spec.player import Player
from vercel_eval.spec.sandbox_use import sandboxes_used

_KINDS_WITHOUT_INSTALL = ("plan", "nop", "model", "a2a")
_PROGRAM_KINDS = ("command", "a2a")


@dataclass(frozen=True, kw_only=True)
class TrialSpec(Task):
    """A task with nothing left to choose: `agent` has the case's plan and the player's model."""

    spec_digest: str
    case: str
    vars: JsonObject
    tags: tuple[str, ...]
    player: Player
    named: NamedAgent | None  # the player's definition, already merged into `agent`
    reference: Reference
    # The sandboxes that a command uses beyond the spec, as `shell --live` and a replay do.
    also_uses: frozenset[str] = frozenset()

    @cached_property
    def used_sandboxes(self) -> Mapping[str, SandboxSpec]:
        """The sandboxes that the trial creates, by name."""
        used = sandboxes_used(self, self.player) | self.also_uses
        return {name: sandbox for name, sandbox in self.sandboxes.items() if name in used}

    @property
    def used_images(self) -> list[Image]:
        used = {sandbox.image for sandbox in self.used_sandboxes.values()}
        return [image for image in self.images.values() if image.name in used]

    # The next three also test `player.named`. The control trial keeps `named` but runs the plan,
    # which gets none of the named agent's skills or files.
    @property
    def own_skills(self) -> Mapping[str, Skill]:
        return self.named.skills if self.named and self.player.named else {}

    @property
    def withholds_skills(self) -> bool:
        """Whether the agent must do without the task's skills."""
        return bool(self.named and self.player.named and not self.named.task_skills)

    @property
    def agent_files(self) -> Mapping[str, Source]:
        return self.named.files if self.named and self.player.named else {}

    @property
    def loads_skills(self) -> bool:
        program = self.agent.command
        return bool(self.player.kind == "command" and program and program.skills_env)

    @property
    def skills(self) -> tuple[Skill, ...]:
        """The skills that the agent is given to load. Its own replace the task's, by name."""
        of_task = self.agent.skills if self.loads_skills and not self.withholds_skills else {}
        return tuple({**of_task, **self.own_skills}.values())

    @property
    def program_defaults(self) -> dict[str, float]:
        """The limits that the agent has because it is a program. No digest covers them."""
        if self.player.kind not in _PROGRAM_KINDS:
            return {}
        limits = {"timeout": self.agent.timeout}
        if self.player.kind == "command" and self.agent.command and self.agent.command.model:
            limits["max_steps"] = self.agent.command.model.max_steps
        return {key: it.for_programs for key, it in limits.items() if isinstance(it, Unwritten)}


def resolve_trial_spec(spec: Spec, case: Case, player: Player) -> TrialSpec:
    task = {field.name: getattr(spec, field.name) for field in fields(Task)} | dict(case.own)
    agent = replace(spec.agent_of(case), plan=spec.plan_of(case))
    named = spec.named_agents(case)[player.named] if player.named else None
    task["agent"] = _agent_for_player(player, named, agent)
    if player.kind in _PROGRAM_KINDS:
        task["agent"] = _with_program_defaults(task["agent"])
    user = agent.user
    if user and player.kind in ("plan", "nop") and (user.tools or not task["prompt"]):
        # A simulated user would change what the plan does, so the plan plays both sides.
        task["agent"] = replace(task["agent"], user=replace(user, model=None))
    if named and named.secrets:
        task["secrets"] = tuple(sorted({*spec.secrets, *named.secrets}))
    resolved = TrialSpec(
        **task,
        spec_digest=spec.digest,
        case=case.id,
        vars=case.vars,
        tags=spec.tags_of(case),
        player=player,
        named=named,
        reference=spec.reference_of(case),
    )
    return _with_skill_metric(resolved)


def _with_skill_metric(spec: TrialSpec) -> TrialSpec:
    """Only the relay sees a skill being used. A spec's own check of that name takes precedence."""
    # Withheld skills count too, so that the metric shows if the agent got hold of one.
    skills = (*spec.agent.skills.values(), *spec.own_skills.values())
    program = spec.agent.command
    if not (skills and spec.player.kind == "command" and program and program.model):
        return spec
    from vercel_eval.checks.kinds.used_a_skill import UsedASkill  # it imports this package

    if any(check.name == UsedASkill.name for check in spec.checks_and_metrics):
        return spec
    test = UsedASkill(skills=skills)
    metric = Check(at=program.at, name=test.name, weight=0.0, better="higher", test=test)
    return replace(spec, metrics=(*spec.metrics, metric))


def _agent_for_player(player: Player, named: NamedAgent | None, agent: AgentSpec) -> AgentSpec:
    """The task's `agent`, with the player's definition and model merged in."""
    task_model = agent.model or (agent.command.model if agent.command else None)
    if named:
        agent = _with_named_agent(named, agent)
    if player.kind in _KINDS_WITHOUT_INSTALL:
        agent = replace(agent, install=None)
    program = agent.command
    if player.kind != "command" or program is None:
        own = agent.model or (task_model if player.model else None)
        return replace(agent, model=_model_of(player, own))
    needs_a_model = bool(program.speaks or player.model)
    model = _model_of(player, program.model or (task_model if needs_a_model else None))
    return replace(agent, command=replace(program, model=model))


def _with_program_defaults(agent: AgentSpec) -> AgentSpec:
    """`agent` with a program's limits where the spec writes none. They stay `Unwritten`."""
    if isinstance(agent.timeout, Unwritten):
        agent = replace(agent, timeout=UnwrittenSeconds(agent.timeout.for_programs))
    program = agent.command
    if program and program.model and isinstance(program.model.max_steps, Unwritten):
        steps = UnwrittenCount(program.model.max_steps.for_programs)
        agent = replace(
            agent, command=replace(program, model=replace(program.model, max_steps=steps))
        )
    return agent


def _with_named_agent(named: NamedAgent, agent: AgentSpec) -> AgentSpec:
    system = "\n\n".join(filter(None, (agent.system, named.system)))
    agent = replace(agent, system=system, model=named.model or agent.model)
    if named.command or named.custom:
        return replace(agent, command=named.command, custom=named.custom, install=named.install)
    return agent


def _model_of(player: Player, written: Model | None) -> Model | None:
    """The model that the player names, with the options and limits of the spec's model.

    Options that belong to one provider are dropped if the player names another provider.
    """
    if not player.model:
        return written
    named = Model(id=player.model)
    if written is None:
        return named
    if written.provider == named.provider:
        return replace(written, id=named.id)
    defaults = {option: getattr(named, option) for option in PROVIDER_OPTIONS}
    return replace(written, id=named.id, **defaults)
