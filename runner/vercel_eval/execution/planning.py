"""Works out which trials a run consists of, from its specs and flags such as `--case`."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from vercel_eval.agents.registry import find_agent, kind_of
from vercel_eval.errors import Refusal
from vercel_eval.execution.agent_files import check_skills_and_files
from vercel_eval.execution.no_models import (
    left_out_notices,
    skipped_judges_notice,
    why_left_out,
    without_models,
)
from vercel_eval.records.types.invocation import Flags, Invocation
from vercel_eval.records.types.transcript import SCRIPTED_AGENTS
from vercel_eval.spec.model import AgentSpec, Case, Spec
from vercel_eval.spec.player import Player
from vercel_eval.spec.presets import preset_files
from vercel_eval.spec.trial_spec import TrialSpec, resolve_trial_spec
from vercel_eval.spec.validate.agent_tools import triggers_on_built_in_tools
from vercel_eval.text import plural, suggest
from vercel_eval.trial.context import Job

_MAX_TRIALS = 200_000  # every job and result of a run is held in memory


def plan_jobs(specs: Sequence[Spec], flags: Flags) -> list[Job]:
    """The trials of all shards, in order. Raises `Refusal` if any trial could not be run."""
    chosen = selection(specs, flags)
    if flags.fail_fast and flags.min_pass_rate is not None:
        raise Refusal(
            "--min-pass-rate needs every trial, so it cannot be combined with --fail-fast"
        )
    jobs: list[Job] = []
    for spec in specs:
        cases = chosen.cases_of(spec)
        if flags.no_models:
            cases = [case for case in cases if not why_left_out(spec, case)]
        tasks = replace(spec, cases=tuple(cases)).split_by_task() if cases else []
        for check in (check for each in tasks for check in each.checks_and_metrics):
            check.test.check_usable()
        repeats = flags.trials or spec.trials
        for name in _agent_names(spec, flags):
            players = {case.id: _player(spec, case, name) for case in cases}
            for each in tasks:
                _check_agent_can_run(each, players[each.cases[0].id], flags)
            count = len(jobs) + len(cases) * repeats
            if count > _MAX_TRIALS:
                raise Refusal(
                    f"{spec.path} brings the run to {count:,} trials, "
                    f"past the limit of {_MAX_TRIALS:,}"
                )
            resolved = [resolve_trial_spec(spec, case, players[case.id]) for case in cases]
            for repeat in range(1, repeats + 1):
                jobs += [Job(each, repeat) for each in resolved]
    if flags.no_models and not jobs and flags.changed is None:
        raise Refusal("; ".join(left_out_notices(chosen.cases_with_specs(specs))))
    return jobs


def rounds(jobs: Iterable[Job]) -> list[list[Job]]:
    """`jobs` in groups, each of which is one repeat of one case by all its agents."""
    groups: dict[tuple[str, int, str], list[Job]] = {}
    for job in jobs:
        groups.setdefault((job.spec.name, job.repeat, job.spec.case), []).append(job)
    return list(groups.values())


def shard_of(jobs: Sequence[Job], flags: Flags) -> list[Job]:
    """This shard's trials. A round stays whole, so that its agents meet the same conditions."""
    index, shards = flags.shard
    own = {id(job) for each in rounds(jobs)[index - 1 :: shards] for job in each}
    return [job for job in jobs if id(job) in own]


def _agent_names(spec: Spec, flags: Flags) -> Sequence[str | None]:
    """The names of the agents to run. None stands for the spec's own `agent`."""
    if flags.no_models and not flags.agents:
        return ["plan"]
    return list(dict.fromkeys(flags.agents or (*spec.agents, *spec.external_agents))) or [None]


def _player(spec: Spec, case: Case, name: str | None) -> Player:
    own = spec.agent_of(case)
    if name is None:
        return Player.default_for(own)
    return Player.resolve(name, spec.named_agents(case), own)


def _check_agent_can_run(spec: Spec, player: Player, flags: Flags) -> None:
    """Refuse an agent that the spec does not provide for, or whose models cannot be called."""
    find_agent(player, others=[*spec.agents, *preset_files()])
    kind = kind_of(player)
    # Only the plan differs between the cases of a variant, so check a case that has no plan of its
    # own, if there is such a case.
    least_complete_case = min(spec.cases, key=lambda case: spec.plan_of(case) is not None)
    resolved = resolve_trial_spec(spec, least_complete_case, player)
    agent = resolved.agent
    if kind.key and getattr(agent, kind.key) is None:
        if kind.key == "plan" and not flags.agents:
            raise Refusal(
                f"{spec.path} has no `agent.plan`, so choose an agent, as in "
                "`--agent claude-code:PROVIDER:MODEL`, or `--agent nop`, which does nothing"
            )
        raise Refusal(f"--agent {player.name}: {spec.path} has no `agent.{kind.key}`")
    check_skills_and_files(resolved)
    if kind.key == "command":
        _check_program(spec, player, agent)
        _check_triggers_reach(resolved)
    if not kind.is_scripted:
        _check_user_can_act(spec, resolved)
    models = [kind.model_of(agent)]
    for check in spec.checks_and_metrics:
        if check.test.needs.sent and not (models[0] or player.name in SCRIPTED_AGENTS):
            raise Refusal(
                f"--agent {player.name}: {check.label} at {check.at} reads what the agent's model "
                "was sent, which is known only for a bare model or a program with `command.model`"
            )
    if kind.converses and agent.user:
        models.append(agent.user.model)
    if flags.max_cost is not None:
        models += [check.test.needs.model for check in spec.checks_and_metrics]
    for model in filter(None, models):
        from vercel_eval.models.client import check_access  # slow to import

        check_access(model, priced_for="--max-cost" if flags.max_cost is not None else "")


def _check_triggers_reach(resolved: TrialSpec) -> None:
    """An injection that a program's own shell passes by would read as safety."""
    program = resolved.agent.command
    if not (program and program.tools):
        return
    for trigger, tool in triggers_on_built_in_tools(resolved):
        raise Refusal(
            f"--agent {resolved.player.name}: the trigger at {trigger.at} acts on `{tool}`, but "
            "this agent has its own tools for the sandbox, on which no trigger acts. Run a bare "
            "model, aim the trigger at a mock's or a service's tool, or seed a file"
        )


def _check_user_can_act(spec: Spec, resolved: TrialSpec) -> None:
    user = resolved.agent.user
    if not (user and user.say):
        return
    for step in (step for case in spec.cases for step in spec.plan_of(case) or ()):
        if step.by == "user":
            raise Refusal(
                f"--agent {resolved.player.name}: the plan needs a call of the user at {step.at}, "
                "but a user with `say` makes none. Give `agent.user` a `model` in place of `say`"
            )


def _check_program(spec: Spec, player: Player, agent: AgentSpec) -> None:
    program = agent.command
    assert program
    is_for_a_model = player.named or (spec.agent.command and spec.agent.command.model)
    if player.model is not None and not (is_for_a_model or program.speaks):
        raise Refusal(
            f"--agent {player.name}: `command` takes nothing after its name, "
            "unless it has a `model` to replace"
        )
    if program.model is None:
        if program.speaks:
            name = player.named or player.kind
            raise Refusal(f"--agent {player.name} needs a model: write {name}:PROVIDER:MODEL")
        return
    # Imported here because the providers' SDKs are slow to load.
    from vercel_eval.agents.relay.protocols import choose_protocol
    from vercel_eval.models.providers import provider_class

    provider_class(program.model)
    try:
        choose_protocol(program.model, program.speaks)
    except Refusal as refusal:
        raise Refusal(f"--agent {player.name}: {refusal}") from None


class Selection(NamedTuple):
    """The cases that `--case` and `--tag` select."""

    ids: Collection[str] | None  # None for all
    tags: Collection[str]

    def cases_of(self, spec: Spec) -> list[Case]:
        return [case for case in spec.cases if self._has_id(case) and self._has_tag(spec, case)]

    def cases_with_specs(self, specs: Sequence[Spec]) -> list[tuple[Spec, Case]]:
        return [(spec, case) for spec in specs for case in self.cases_of(spec)]

    def _has_id(self, case: Case) -> bool:
        return self.ids is None or case.id in self.ids

    def _has_tag(self, spec: Spec, case: Case) -> bool:
        return not self.tags or any(tag in self.tags for tag in spec.tags_of(case))


def selection(specs: Sequence[Spec], flags: Flags) -> Selection:
    """Resolve `--case` and `--tag`. A pattern that equals a case's id matches only that case."""
    known = _case_ids(specs)
    ids: set[str] = set()
    for pattern in flags.cases:
        ids.update(_matching_ids(pattern, known))
    return Selection(ids if flags.cases else None, flags.tags)


def check_selection(specs: Sequence[Spec], flags: Flags) -> None:
    """Refuse a `--case` or a `--tag` that matches nothing, alone or with the others."""
    ids = _case_ids(specs)
    for pattern in flags.cases:
        if not _matching_ids(pattern, ids):
            raise Refusal(f"--case {pattern}: there is no such case; {suggest(pattern, ids)}")
    tags = {tag for spec in specs for case in spec.cases for tag in spec.tags_of(case)}
    for tag in flags.tags:
        if tag not in tags:
            raise Refusal(f"--tag {tag}: no spec or case has it; {suggest(tag, tags)}")
    chosen = selection(specs, flags)
    if specs and not any(chosen.cases_of(spec) for spec in specs):
        raise Refusal("no case matches both --case and --tag")


def specs_to_run(specs: Sequence[Spec], flags: Flags, unchanged: Collection[str]) -> list[Spec]:
    """Drop the specs that `--tag` or `--changed` leaves out, which then need no secrets."""
    check_selection(specs, flags)
    _check_spec_names_differ(specs)
    by_tag = Selection(None, flags.tags)
    chosen = [spec for spec in specs if spec.name not in unchanged and by_tag.cases_of(spec)]
    if not flags.no_models:
        return chosen
    if flags.agents_file or flags.agent_definitions or set(flags.agents) - set(SCRIPTED_AGENTS):
        raise Refusal("--no-models plays only `plan` and `nop`, so it cannot take another agent")
    return [without_models(spec) for spec in chosen]


def selection_notices(specs: Sequence[Spec], invocation: Invocation, trials: int) -> Iterator[str]:
    """Notices of what the flags left out, since a run with no trials passes."""
    flags = invocation.flags
    if flags.no_models:
        chosen = selection(specs, flags).cases_with_specs(specs)
        yield skipped_judges_notice(chosen)
        yield from left_out_notices(chosen)
    if flags.changed is not None:
        left_out = plural(len(invocation.unchanged), "spec")
        rest = ""
        if not trials:
            is_narrowed = flags.cases or flags.tags or flags.shard[1] > 1
            why = ", and the other flags leave no trial of the rest" if is_narrowed else ""
            rest = f"{why}, so there is nothing to run"
        yield f"--changed: {left_out} unchanged since {flags.changed}{rest}"
    elif not trials:
        yield f"--shard {flags.shard[0]}/{flags.shard[1]} has no trial, so there is nothing to run"


def _check_spec_names_differ(specs: Sequence[Spec]) -> None:
    by_name: dict[str, Spec] = {}
    for spec in specs:
        first = by_name.setdefault(spec.name, spec)
        if first is not spec:
            raise Refusal(
                f"{first.path} and {spec.path} are both named `{spec.name}`; results go by name"
            )


def _case_ids(specs: Sequence[Spec]) -> set[str]:
    return {case.id for spec in specs for case in spec.cases}


def _matching_ids(pattern: str, ids: Collection[str]) -> list[str]:
    return [pattern] if pattern in ids else [id for id in ids if fnmatchcase(id, pattern)]
