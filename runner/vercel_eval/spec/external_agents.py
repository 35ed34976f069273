"""Reads agents that are defined outside the spec: by `--agents`, the Python API or a preset."""

import json
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from vercel_eval.errors import Problem, SpecError
from vercel_eval.json_types import JsonObject
from vercel_eval.spec.extends import read_extended
from vercel_eval.spec.host.files import BeforeReading, HostFiles
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.value import LoadNotes, SpecValue
from vercel_eval.spec.model import BUILT_IN_AGENTS, NamedAgent, Spec
from vercel_eval.spec.model.agents import NAMED_AGENTS
from vercel_eval.spec.presets import with_presets
from vercel_eval.spec.templates.names import TemplateNames
from vercel_eval.spec.validate.schema import SchemaValidator, inlined_schema
from vercel_eval.spec.yaml.document import Document
from vercel_eval.spec.yaml.nodes import LocatedNode, MergedDocument
from vercel_eval.text import as_text, suggest

# The file may be a whole spec. Of its other keys, only `baseline` counts.
_KEYS_READ = ("agents", "secrets")


def _read_baseline(written: LocatedNode, agents: list[str], problems: list[Problem]) -> str | None:
    baseline = written.find("baseline")
    if baseline is None or baseline.value is None:
        return None
    name, known = as_text(baseline.plain()), [*agents, *BUILT_IN_AGENTS]
    if name.partition(":")[0] not in known:
        problems.append(Problem(baseline.at, f"there is no agent `{name}`", suggest(name, known)))
    return name


class ExternalAgents:
    """The agent definitions from one source. Every method may raise `SpecError`."""

    def __init__(self, written: LocatedNode, host: HostFiles, problems: list[Problem]) -> None:
        agents = written.find("agents")
        if agents is None or not agents.entries:
            hint = "write `agents:`, with each agent's name below it"
            raise SpecError(*problems, Problem((agents or written).at, "there is no agent", hint))
        self.names = list(agents.entries)
        self.baseline = _read_baseline(written, self.names, problems)
        self.warnings: set[Problem] = set()  # about the agents that `for_spec` has read
        self._host = host
        self._written, _ = with_presets(written, host, problems)
        if problems:
            raise SpecError(*problems)

    @classmethod
    def from_file(cls, path: Path, before_reading: BeforeReading | None = None) -> "ExternalAgents":
        host = HostFiles(path, before_reading)
        problems: list[Problem] = []
        return cls(read_extended(path, host, problems).merged, host, problems)

    @classmethod
    def from_data(
        cls, agents: JsonObject, origin: Path, before_reading: BeforeReading | None = None
    ) -> "ExternalAgents":
        """Messages name `origin` as the agents' file, and host paths start from its folder."""
        text = json.dumps({"agents": agents}, ensure_ascii=False, indent=1)
        document = Document(str(origin), text)
        return cls(LocatedNode.of(document), HostFiles(origin, before_reading), document.problems)

    def for_spec(self, spec: Spec, names: Collection[str]) -> dict[str, NamedAgent]:
        """The agents named in `names`, whose templates may use the spec's vars and saved values."""
        entries = self._written.entries
        chosen = {name: each for name, each in entries["agents"].entries.items() if name in names}
        entries = entries | {"agents": entries["agents"].with_value(chosen)}
        read = {key: entries[key] for key in _KEYS_READ if key in entries}
        document = MergedDocument(self._written.with_value(read))
        properties = inlined_schema()["properties"]
        validator = SchemaValidator(
            document, {"properties": {key: properties[key] for key in _KEYS_READ}}
        )
        notes = LoadNotes(self._host, validator.problems)
        root = SpecValue(document.data, (), document, validator.invalid_paths, notes)
        secrets = root["secrets"].texts()
        saved = {step.save: None for step in spec.seed if step.save}
        cases = {case.id: {**case.vars, **saved} for case in spec.cases}
        known = TemplateNames(cases, (*spec.secrets, *secrets), dry_render=False)
        agents = NAMED_AGENTS.read(root["agents"], Declarations(known, spec.sandboxes, ()))
        if notes.problems:
            raise SpecError(*notes.problems)
        self.warnings.update(notes.warnings)
        return {name: replace(agent, secrets=secrets) for name, agent in agents.items()}
