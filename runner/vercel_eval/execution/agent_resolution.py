"""Adds to each spec the agents that come from outside it: `--agents`, the API and presets."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from vercel_eval.plugins import installed_names
from vercel_eval.records.types.invocation import Flags
from vercel_eval.spec.external_agents import ExternalAgents
from vercel_eval.spec.host.files import BeforeReading
from vercel_eval.spec.model import BUILT_IN_AGENTS, NamedAgent, Spec
from vercel_eval.spec.presets import preset_files


def with_external_agents(
    specs: Sequence[Spec], flags: Flags, before_reading: BeforeReading | None = None
) -> list[Spec]:
    """`specs` with the agents that `flags` bring. Raises `SpecError` for an invalid agent."""
    asked = {name.partition(":")[0] for name in flags.agents}
    sources = list(_sources(flags, before_reading))
    resolved = []
    for spec in specs:
        external: dict[str, NamedAgent] = {}
        for source in sources:
            external |= source.for_spec(spec, asked or source.names)
        external |= _presets(
            spec, asked - {*BUILT_IN_AGENTS, *spec.agents, *external}, before_reading
        )
        warnings = (*spec.warnings, *(it for source in sources for it in sorted(source.warnings)))
        resolved.append(
            replace(spec, external_agents=external, warnings=warnings) if external else spec
        )
    return resolved


def _sources(flags: Flags, before_reading: BeforeReading | None) -> Iterator[ExternalAgents]:
    if flags.agents_file:
        yield ExternalAgents.from_file(Path(flags.agents_file), before_reading)
    if flags.agent_definitions:
        yield ExternalAgents.from_data(flags.agent_definitions, Path("agents"), before_reading)


def _presets(
    spec: Spec, names: set[str], before_reading: BeforeReading | None
) -> dict[str, NamedAgent]:
    """The presets among `names`. If a plug-in and a preset share a name, the plug-in wins."""
    if not names:
        return {}
    presets = (names & preset_files().keys()) - installed_names("agent")
    if not presets:
        return {}
    agents = {name: {"use": name} for name in presets}
    return ExternalAgents.from_data(agents, Path("--agent"), before_reading).for_spec(spec, presets)
