"""Checks a run before anything is created.

Refuses what this machine or this backend cannot run, and gives a notice for each setting that will
have no effect.
"""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace

from vercel_eval.agents.registry import kind_of
from vercel_eval.backends.protocol import Backend
from vercel_eval.errors import Location, Problem, Refusal, SpecError
from vercel_eval.execution.sandbox_needs import sandboxes_needed
from vercel_eval.records.redaction import MIN_SECRET_LENGTH
from vercel_eval.records.types.invocation import Flags
from vercel_eval.records.types.trials import STATUSES, CheckResult, Failure, TrialResult
from vercel_eval.spec.model import PHASES, AgentSpec, Model, NamedAgent, Spec
from vercel_eval.spec.model.models import PROVIDER_OPTIONS
from vercel_eval.spec.player import Player
from vercel_eval.spec.trial_spec import TrialSpec
from vercel_eval.text import slug
from vercel_eval.trial.context import Job

_UNBLOCK_HINT = "mend the spec or accept the difference, and then remove this entry of `blocked`"
# The keys and the fixed values of a trial's record.
_RECORD_WORDS = (
    *TrialResult.__struct_fields__,
    *CheckResult.__struct_fields__,
    *Failure.__struct_fields__,
    *(field.name for field in fields(Location)),
    *STATUSES,
    *PHASES,
    "skipped",
    "command",
    "response",
    "trials",
)
_AGENT_LIMITS = ("max_steps", "max_tokens", "max_cost")  # a model's options for an agent only


def read_secrets(specs: Sequence[Spec]) -> dict[str, str]:
    """Read each secret from the environment. Refuses a value that cannot be redacted."""
    secrets: dict[str, str] = {}
    for spec in specs:
        names = [
            *spec.secrets,
            *(name for each in spec.external_agents.values() for name in each.secrets),
        ]
        secrets |= {name: os.environ.get(name, "") for name in names}
    if not secrets:
        return secrets
    unset = ", ".join(name for name, value in secrets.items() if not value)
    if unset:
        raise Refusal(f"`secrets` lists variables that are not set: {unset}")
    short = ", ".join(name for name, value in secrets.items() if len(value) < MIN_SECRET_LENGTH)
    if short:
        raise Refusal(
            f"{short}: a secret under {MIN_SECRET_LENGTH} characters cannot be redacted; "
            "make it a var"
        )
    # Redacting a value that is part of a name would rewrite that name throughout the records, and
    # make them unreadable.
    names = list(_names_in_records(specs))
    all_names = "\0".join([*names, *map(slug, names)])
    taken = ", ".join(name for name, value in secrets.items() if value in all_names)
    if taken:
        raise Refusal(
            f"{taken}: the value is part of a name in the spec or the records; make it a var"
        )
    return secrets


def _names_in_records(specs: Sequence[Spec]) -> Iterator[str]:
    yield from _RECORD_WORDS
    for spec in specs:
        yield from (spec.name, *spec.sandboxes, *spec.servers, *spec.state)
        yield from (case.id for case in spec.cases)


async def admit(
    specs: Sequence[Spec], jobs: Sequence[Job], backend: Backend, flags: Flags
) -> list[str]:
    """Refuse what `backend` cannot do, or not safely. Returns the notices for this run."""
    refusals: list[Problem] = []
    backend_notices: list[str] = []
    isolation_advice = ""
    selected = _selected_variants(specs, jobs)
    jobs_by_case: dict[tuple[str, str], list[Job]] = defaultdict(list)
    for job in jobs:
        jobs_by_case[job.spec.name, job.spec.case].append(job)
    for spec in selected:
        refusals += [
            Problem(spec.places.get(("blocked",), spec.at), f"blocked: {why}", _UNBLOCK_HINT)
            for why in spec.blocked
        ]
        as_run = _as_it_will_run(spec, jobs_by_case)
        if not as_run.sandboxes:
            continue
        admission = await backend.admit(as_run)
        refusals += admission.refusals
        backend_notices += admission.notices
        isolation_advice = admission.isolation_advice
    refusals += await _install_refusals(specs, jobs, backend)
    if refusals:
        raise SpecError(*refusals)
    if backend.isolation == "none" and not flags.allow_unisolated and any(map(_has_shell, jobs)):
        raise Refusal(
            "without isolation this agent could do anything that you can on this machine: "
            f"{isolation_advice}, or pass --allow-unisolated"
        )
    notices = [*_spec_notices(selected), *_unused_setting_notices(selected, jobs), *backend_notices]
    if flags.max_cost is not None:
        notices += _max_cost_notices(jobs)
    return list(dict.fromkeys(notices))


def _as_it_will_run(spec: Spec, jobs_by_case: Mapping[tuple[str, str], Sequence[Job]]) -> Spec:
    """`spec` with only the sandboxes that its jobs need, and the longest time that any gets."""
    jobs = [job for case in spec.cases for job in jobs_by_case[spec.name, case.id]]
    needed = sandboxes_needed(jobs)
    timeout = max((job.spec.agent.timeout for job in jobs), default=spec.agent.timeout)
    return replace(
        spec,
        sandboxes={name: sandbox for name, sandbox in spec.sandboxes.items() if name in needed},
        agent=replace(spec.agent, timeout=timeout),
    )


def _max_cost_notices(jobs: Sequence[Job]) -> Iterator[str]:
    for trial in {job.spec.player: job.spec for job in jobs}.values():
        kind = kind_of(trial.player)
        if not kind.is_scripted and not kind.model_of(trial.agent):
            yield f"--max-cost counts only the usage that `{trial.player.name}` itself reports"


async def _install_refusals(
    specs: Sequence[Spec], jobs: Sequence[Job], backend: Backend
) -> list[Problem]:
    """Ask the backend to admit each agent's `install` as if it were the image of its sandbox."""
    by_name = {spec.name: spec for spec in specs}
    trials = {(job.spec.name, id(job.spec.agent.install)): job.spec for job in jobs}
    refusals = []
    for trial in trials.values():
        install = trial.agent.install
        if install is None:
            continue
        agent_sandbox = trial.sandboxes[trial.agent.sandbox]
        if agent_sandbox.persist:
            message = (
                f"`install` cannot be added to sandbox `{agent_sandbox.name}`, which is persisted"
            )
            refusals.append(Problem(install.at, message, "put the program into its image"))
        sandboxes = {agent_sandbox.name: replace(agent_sandbox, image=install.name, reach=())}
        as_image = replace(by_name[trial.name], images={install.name: install}, sandboxes=sandboxes)
        refusals += (await backend.admit(as_image)).refusals
    return list(dict.fromkeys(refusals))


def _selected_variants(specs: Sequence[Spec], jobs: Sequence[Job]) -> list[Spec]:
    """The tasks of the cases that will run. A case that is left out must not cause a refusal."""
    selected = {(job.spec.name, job.spec.case) for job in jobs}
    found = []
    for spec in specs:
        cases = tuple(case for case in spec.cases if (spec.name, case.id) in selected)
        found += replace(spec, cases=cases).split_by_task()
    return found


def _has_shell(job: Job) -> bool:
    return kind_of(job.spec.player).has_shell(job.spec.agent)


def _spec_notices(specs: Sequence[Spec]) -> Iterator[str]:
    for spec in {spec.name: spec for spec in specs}.values():
        yield from map(str, spec.warnings)
    for spec in specs:
        for name, sandbox in spec.sandboxes.items():
            if sandbox.persist and spec.gives_secrets_to(name):
                yield (
                    f"sandbox `{name}` is given secrets and is persisted, "
                    "so its snapshot may hold them"
                )


def _unused_setting_notices(specs: Sequence[Spec], jobs: Sequence[Job]) -> list[str]:
    """A notice for each setting that has no effect. Each of `specs` must be a single variant."""
    selected: dict[tuple[str, str], dict[Player, TrialSpec]] = defaultdict(dict)
    for job in jobs:
        selected[job.spec.name, job.spec.case][job.spec.player] = job.spec
    notices: list[str] = []
    for spec in specs:
        by_player: dict[Player, TrialSpec] = {}
        for case in spec.cases:
            by_player |= selected.get((spec.name, case.id), {})
        trials = list(by_player.values())
        for trial in trials:
            notices += _unused_by_agent(spec, trial)
        judges = {check.test.needs.model: None for check in spec.checks_and_metrics if trials}
        for judge in filter(None, judges):
            notices += _unused_by_judge_or_user(judge, "a judge")
    return list(dict.fromkeys(notices))


def _unused_by_agent(spec: Spec, trial: TrialSpec) -> Iterator[str]:
    agent = trial.agent
    kind = kind_of(trial.player)
    if agent.system and kind.ignores_system:
        yield f"`agent.system` is not given to the agent `{trial.player.name}`; put it in `prompt`"
    if kind.calls_model and agent.model:
        yield from _unused_by_model(agent.model)
    model = kind.model_of(agent)
    if trial.skills and not model:
        name = trial.player.name
        yield f"`{name}` has no `model`, so nothing shows whether it loads or uses its skills"
    if agent.skills and not (kind.is_scripted or trial.loads_skills or trial.withholds_skills):
        name = trial.player.name
        yield f"`{name}` loads no skills, so it has only those that it finds in the task's files"
    if model and agent.command and model is agent.command.model:
        yield from _unused_by_relay(model, agent.command.speaks)
    if model and trial.player.model:
        yield from _unused_after_provider_change(model, _replaced_model(spec, trial))
    if kind.converses and agent.user and agent.user.model:
        limits = ["max_steps"] if agent.user.tools else []
        yield from _unused_by_judge_or_user(agent.user.model, "a simulated user", uses=limits)


def _replaced_model(spec: Spec, trial: TrialSpec) -> Model | None:
    """The model written in the spec, which a model in the agent's name replaces."""
    owners: list[NamedAgent | AgentSpec] = [trial.named] if trial.named else []
    for owner in (*owners, spec.agent):
        written = owner.model or (owner.command.model if owner.command else None)
        if written:
            return written
    return None


def _unused_after_provider_change(model: Model, written: Model | None) -> Iterator[str]:
    for option in PROVIDER_OPTIONS:
        if written and getattr(written, option) and not getattr(model, option):
            yield f"`{option}` is not used for `{model.id}`, which has another provider"


def _unused_by_judge_or_user(model: Model, role: str, uses: Sequence[str] = ()) -> Iterator[str]:
    defaults = Model(id=model.id)
    for limit in _AGENT_LIMITS:
        if limit not in uses and getattr(model, limit) != getattr(defaults, limit):
            yield f"`{limit}` limits only an agent, so it is not used for {role}"
    yield from _unused_by_model(model)


def _unused_by_model(model: Model) -> Iterator[str]:
    from vercel_eval.models.client import ignored_options  # slow to import

    return _not_taken(model, ignored_options(model))


def _unused_by_relay(model: Model, speaks: Sequence[str]) -> Iterator[str]:
    # Imported here because the providers' SDKs are slow to load.
    from vercel_eval.agents.relay.options import never_used
    from vercel_eval.agents.relay.protocols import choose_protocol

    return _not_taken(model, never_used(model, choose_protocol(model, speaks)))


def _not_taken(model: Model, options: Sequence[str]) -> Iterator[str]:
    for option in options:
        yield f"model `{model.id}` does not take `{option}`, so it is not used"
