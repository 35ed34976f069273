"""Finds presets, which are ready-made agents, and merges each into the agent that has `use`."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from vercel_eval.errors import Problem, SpecError
from vercel_eval.paths import config_dir
from vercel_eval.spec.host.files import HostFiles
from vercel_eval.spec.merging import merge
from vercel_eval.spec.yaml.document import Document, read_text
from vercel_eval.spec.yaml.nodes import LocatedNode
from vercel_eval.text import as_text, suggest

BUILT_IN_FOLDER = Path(__file__).parent.with_name("presets")
_SUFFIXES = (".yaml", ".yml")
_VERSION = re.compile(r"\{\{ *version *\}\}")


class WithPresets(NamedTuple):
    merged: LocatedNode
    files: tuple[Path, ...]  # the presets that were named by their path


def user_presets_folder() -> Path:
    return config_dir() / "agents"


def preset_files() -> dict[str, Path]:
    """Each preset's file, by name. A user's preset replaces a built-in preset of the same name."""
    found = [*sorted(BUILT_IN_FOLDER.glob("*")), *sorted(user_presets_folder().glob("*"))]
    return {file.stem: file for file in found if file.suffix in _SUFFIXES}


def read_preset(file: Path, problems: list[Problem]) -> LocatedNode:
    """Raises `SpecError` if the file holds no agent."""
    document = Document(str(file), read_text(file))
    problems += document.problems
    preset = LocatedNode.of(document)
    if not isinstance(preset.value, dict) or "use" in preset.entries:
        raise SpecError(
            Problem(preset.at, "a preset is a mapping of an agent's keys, and cannot have `use`")
        )
    return preset


def with_presets(written: LocatedNode, host: HostFiles, problems: list[Problem]) -> WithPresets:
    """`written` with no `use` or `version` left under `agents`. Raises `SpecError`."""
    agents = written.find("agents")
    if agents is None or not agents.entries:
        return WithPresets(written, ())
    files: list[Path] = []
    completed = {}
    for name, agent in agents.entries.items():
        use = agent.find("use")
        if use:
            file = _file_named_by(use, host, files)
            agent = _merged_with_preset(read_preset(file, problems), agent.without("use"), problems)
        completed[name] = _with_version(agent, problems)
    # A spec that has `agents` may leave out `agent`, which the schema requires.
    entries = {
        "agent": agents.with_value({}),
        **written.entries,
        "agents": agents.with_value(completed),
    }
    return WithPresets(written.with_value(entries), tuple(files))


def _file_named_by(use: LocatedNode, host: HostFiles, files: list[Path]) -> Path:
    """The preset's file. If `use` gives a path and not a name, the file is added to `files`."""
    name = use.value
    if not isinstance(name, str) or "\0" in name:
        raise SpecError(Problem(use.at, "`use` must be a preset's name, or the path of its file"))
    if not name.endswith(_SUFFIXES):
        known = preset_files()
        if name not in known:
            raise SpecError(Problem(use.at, f"there is no preset `{name}`", suggest(name, known)))
        return (
            known[name]
            if known[name].parent == BUILT_IN_FOLDER
            else host.announce_read(known[name])
        )
    file = use.document.defining_file(use.where).parent / name
    if not os.path.isfile(host.announce_read(file)):
        hint = "the path starts from this file's folder"
        raise SpecError(Problem(use.at, f"cannot use `{name}`: there is no such file", hint))
    files.append(file)
    return file


def _merged_with_preset(
    preset: LocatedNode, agent: LocatedNode, problems: list[Problem]
) -> LocatedNode:
    command = preset.find("command")
    # The agent's model replaces the preset's, whether either is under `command` or beside it.
    if command and "model" in agent.entries:
        preset = preset.with_value(preset.entries | {"command": command.without("model")})
    if agent.find("command", "model"):
        preset = preset.without("model")

    # `merge` takes whole specs, since a key's rule depends on its path.
    def as_spec(node: LocatedNode) -> LocatedNode:
        return node.with_value({"agents": node.with_value({"one": node})})

    return merge(as_spec(preset), as_spec(agent), problems).entries["agents"].entries["one"]


def _with_version(agent: LocatedNode, problems: list[Problem]) -> LocatedNode:
    """`agent` without its `version`, which is filled into `{{ version }}` in `install`."""
    version = agent.find("version")
    if version is None:
        return agent
    install = agent.find("install")
    if isinstance(version.value, dict | list | None):
        problems.append(Problem(version.at, "`version` must be text"))
    elif install is None or not _VERSION.search(as_text(install.plain())):
        problems.append(Problem(version.at, "`install` has no {{ version }} for this to fill"))
    else:
        agent = agent.with_value(
            agent.entries | {"install": _with_version_filled_in(install, as_text(version.value))}
        )
    return agent.without("version")


def _with_version_filled_in(node: LocatedNode, version: str) -> LocatedNode:
    if isinstance(node.value, str):
        return node.with_value(_VERSION.sub(lambda _: version, node.value))
    if node.items:
        return node.with_value([_with_version_filled_in(each, version) for each in node.items])
    if node.entries:
        return node.with_value(
            {key: _with_version_filled_in(each, version) for key, each in node.entries.items()}
        )
    return node
