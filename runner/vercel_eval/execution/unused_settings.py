"""Finds the settings of a spec that will have no effect in a run, so that the user is told."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from vercel_eval.agents.registry import kind_of
from vercel_eval.spec.merging import PROVIDERS_OWN
from vercel_eval.spec.model import AgentSpec, Model, NamedAgent, Spec
from vercel_eval.spec.player import Player
from vercel_eval.spec.trial_spec import TrialSpec
from vercel_eval.trial.job import Job

_AGENT_LIMITS = ("max_steps", "max_tokens", "max_cost")


def unused_settings(specs: Sequence[Spec], jobs: Sequence[Job]) -> list[str]:
    """Return one notice for each. Every case of one of `specs` must have the same task."""
    played: dict[tuple[str, str], dict[Player, TrialSpec]] = defaultdict(dict)
    for job in jobs:
        played[job.spec.name, job.spec.case][job.spec.player] = job.spec
    notices: list[str] = []
    for spec in specs:
        by_player: dict[Player, TrialSpec] = {}
        for case in spec.cases:
            by_player |= played.get((spec.name, case.id), {})
        trials = list(by_player.values())
        for trial in trials:
            notices += _of_the_agent(spec, trial)
        judges = {check.test.needs.model: None for check in spec.all_checks if trials}
        for judge in filter(None, judges):
            notices += _of_a_helper(judge, "a judge")
    return list(dict.fromkeys(notices))


def _of_the_agent(spec: Spec, trial: TrialSpec) -> Iterator[str]:
    agent = trial.agent
    kind = kind_of(trial.player)
    if agent.system and kind.ignores_system:
        yield f"`agent.system` is not given to the agent `{trial.player.name}`; put it in `prompt`"
    if kind.calls_model and agent.model:
        yield from _of_a_model(agent.model)
    model = kind.model_of(agent)
    if model and trial.player.model:
        yield from _of_another_provider(model, _replaced_model(spec, trial))
    if kind.converses and agent.user and agent.user.model:
        yield from _of_a_helper(agent.user.model, "a simulated user")


def _replaced_model(spec: Spec, trial: TrialSpec) -> Model | None:
    """The one that is written where the player's name gives another."""
    owners: list[NamedAgent | AgentSpec] = [trial.named] if trial.named else []
    for owner in (*owners, spec.agent):
        written = owner.model or (owner.command.model if owner.command else None)
        if written:
            return written
    return None


def _of_another_provider(model: Model, written: Model | None) -> Iterator[str]:
    for option in PROVIDERS_OWN:
        if written and getattr(written, option) and not getattr(model, option):
            yield f"`{option}` is not used for `{model.id}`, which has another provider"


def _of_a_helper(model: Model, role: str) -> Iterator[str]:
    defaults = Model(id=model.id)
    for limit in _AGENT_LIMITS:
        if getattr(model, limit) != getattr(defaults, limit):
            yield f"`{limit}` limits only an agent, so it is not used for {role}"
    yield from _of_a_model(model)


def _of_a_model(model: Model) -> Iterator[str]:
    from vercel_eval.models.client import options_not_taken  # slow to import

    for option in options_not_taken(model):
        yield f"model `{model.id}` does not take `{option}`, so it is not used"
