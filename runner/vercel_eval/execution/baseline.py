"""Chooses the agent with which a run's other agents are compared."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from vercel_eval.errors import Refusal
from vercel_eval.records.types.invocation import Flags, Invocation
from vercel_eval.spec.external_agents import ExternalAgents
from vercel_eval.spec.model import Spec
from vercel_eval.text import suggest
from vercel_eval.trial.context import Job


class Baseline(NamedTuple):
    agent: str | None = None  # as the records name it
    notices: Sequence[str] = ()


def choose_baseline(specs: Sequence[Spec], jobs: Sequence[Job], invocation: Invocation) -> Baseline:
    """The baseline of `--baseline`, or else of the agents file, or else of the specs.

    `jobs` are those of all shards. Raises `Refusal` if the baseline is wrong or in doubt.
    """
    if invocation.is_check:
        return Baseline()
    flags = invocation.flags
    agents = list(dict.fromkeys(job.agent for job in jobs))
    if flags.baseline is not None:
        found = _agent_meant(flags.baseline, agents)
        if found is None and not invocation.unchanged:  # --changed may have left its spec out
            hint = suggest(flags.baseline, agents)
            raise Refusal(f"--baseline {flags.baseline}: no such agent plays in this run; {hint}")
        written = {flags.baseline: "--baseline"}
    else:
        written = _written_baselines(specs, flags)
    playing = {it: place for name, place in written.items() if (it := _agent_meant(name, agents))}
    if len(playing) > 1:
        named = " and ".join(f"`{name}` in {place}" for name, place in playing.items())
        raise Refusal(f"a run has one baseline, and this one has {named}: choose with --baseline")
    if playing or len(agents) < 2:
        return Baseline(next(iter(playing), None))
    return Baseline(
        notices=[
            f"the baseline `{name}` does not play, so no agent is compared with it"
            for name in written
        ]
    )


def _written_baselines(specs: Sequence[Spec], flags: Flags) -> dict[str, str]:
    """For each baseline, a file that names it."""
    if flags.agents_file and (name := ExternalAgents.from_file(Path(flags.agents_file)).baseline):
        return {name: flags.agents_file}
    return {spec.baseline: str(spec.path) for spec in specs if spec.baseline}


def _agent_meant(name: str, agents: Sequence[str]) -> str | None:
    """The agent of that name, which may leave out a model that `--agent NAME:MODEL` gave it."""
    if name in agents:
        return name
    found = [agent for agent in agents if agent.partition(":")[0] == name]
    if len(found) > 1:
        raise Refusal(
            f"the baseline `{name}` could be {' or '.join(found)}: choose with --baseline"
        )
    return found[0] if found else None
