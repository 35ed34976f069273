"""Finds the specs that `run --changed` leaves out.

The command line's specs and agents are loaded from the revision as a run would load them. A spec is
left out only if both versions are the same, and all its inputs are files in the revision.
"""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from vercel_eval.checks.kinds.custom import CustomCheck
from vercel_eval.diff.git import Revision, relative_to_root, repository_root
from vercel_eval.diff.trees import yaml_files_within
from vercel_eval.diff.values import normalized
from vercel_eval.errors import Refusal, SpecError
from vercel_eval.execution.agent_resolution import with_external_agents
from vercel_eval.plugins import installed_names
from vercel_eval.records.types.invocation import Flags
from vercel_eval.spec.introspection import fingerprint, walk
from vercel_eval.spec.load import load
from vercel_eval.spec.model import BUILT_IN_AGENTS, AgentSpec, NamedAgent, Spec
from vercel_eval.spec.player import Player
from vercel_eval.spec.suite import specs_below, without_bases
from vercel_eval.text import as_text


class Unchanged(NamedTuple):
    names: list[str]  # of the specs to leave out
    notices: list[str]  # for each spec that runs only because Git does not track an input


class _OldVersion(NamedTuple):
    fingerprint: str
    unversioned: list[str]  # inputs that the revision does not have, such as plug-ins


def unchanged_since(
    revision: str, paths: Sequence[Path], specs: Sequence[Spec], flags: Flags, agents: Path | None
) -> Unchanged:
    """Which of `specs`, found at `paths`, are the same at `revision`.

    `agents` is the path of `--agents` as it was typed, with links not resolved.
    """
    with tempfile.TemporaryDirectory(prefix="vercel-eval-diff-") as folder:
        try:
            before = _RevisionLoader(revision, Path(folder).resolve()).load(paths, flags, agents)
        except Refusal as refusal:
            raise Refusal(str(refusal).replace("--base", "--changed")) from None
    found = Unchanged([], [])
    for spec in specs:
        earlier = before.get(spec.name)
        if earlier is None or earlier.fingerprint != _current_fingerprint(spec, flags):
            continue
        if earlier.unversioned:
            found.notices.append(
                f"--changed: `{spec.name}` is not left out, "
                f"as Git cannot tell whether {earlier.unversioned[0]} has changed"
            )
        else:
            found.names.append(spec.name)
    return found


class _RevisionLoader:
    """Loads specs from a revision, whose files are extracted to `folder` as they are read."""

    def __init__(self, revision: str, folder: Path) -> None:
        self._root = repository_root()
        self._folder = folder
        self._revision = Revision(self._root, revision, folder)

    def load(
        self, paths: Sequence[Path], flags: Flags, agents: Path | None
    ) -> dict[str, _OldVersion]:
        """The specs at `paths` that were valid in the revision, by name."""
        if agents:
            flags = structs.replace(
                flags, agents_file=os.path.realpath(self._path_in_revision(agents))
            )
        found = {}
        for file in without_bases(file for path in paths for file in self._spec_files(path)):
            with suppress(SpecError):
                name, earlier = self._load(file, flags)
                found[name] = earlier
        return found

    def _path_in_revision(self, path: Path) -> Path:
        """`path` within the extracted revision, whose links may differ from the current links."""
        path = path.absolute()
        for start in reversed((path, *path.parents)):
            within = relative_to_root(start, self._root)
            rest = path.relative_to(start)
            if within is not None and ".." not in rest.parts:
                return self._folder / within / rest
        return path

    def _spec_files(self, path: Path) -> list[Path]:
        path = self._path_in_revision(path)
        within = relative_to_root(path, self._folder)
        if within is not None:
            names = yaml_files_within(self._revision.names, [within.as_posix()])
            self._revision.extract(self._folder / name for name in names)
        return specs_below(path) if path.is_dir() else [path]

    def _load(self, file: Path, flags: Flags) -> tuple[str, _OldVersion]:
        outside = []

        def before_reading(path: Path) -> None:
            self._revision.extract([path])
            if relative_to_root(path, self._folder) is None:
                outside.append(os.path.realpath(path))

        spec = load(file, flags.overrides, dry_render=False, before_reading=before_reading)
        (spec,) = with_external_agents([spec], flags, before_reading)
        plugins = [f"the plug-in `{name}`" for name in _plugin_names(spec, flags)]
        return spec.name, _OldVersion(_spec_fingerprint(spec), outside + plugins)


def _current_fingerprint(spec: Spec, flags: Flags) -> str | None:
    """None if an external agent is invalid, which the run reports if it selects the spec."""
    try:
        return _spec_fingerprint(*with_external_agents([spec], flags))
    except SpecError:
        return None


def _spec_fingerprint(spec: Spec) -> str:
    # A template renders a mapping in the order of its keys, which a fingerprint ignores.
    rendered = [{name: as_text(value) for name, value in case.vars.items()} for case in spec.cases]
    plain = normalized(spec)
    # A run plays no solution but one that stands in for a plan.
    stand_ins = [each and each.plan for each in map(spec.stand_in_of, spec.cases)]
    return fingerprint([plain, plain.agents, spec.external_agents, rendered, stand_ins])


def _plugin_names(spec: Spec, flags: Flags) -> Iterator[str]:
    """The plug-ins that the run uses. They are installed, so the revision lacks their code."""
    for part in walk([spec, spec.agents, spec.external_agents]):
        if isinstance(part, CustomCheck):
            yield part.plugin["use"]
        elif isinstance(part, AgentSpec | NamedAgent) and part.custom:
            yield part.custom["use"]
    asked = {Player.parse(name).kind for name in flags.agents}
    yield from sorted(asked.difference(BUILT_IN_AGENTS) & installed_names("agent"))
