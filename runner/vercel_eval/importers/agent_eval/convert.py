"""Converts one eval, a folder with a `PROMPT.md`, to a spec."""

import os
import shlex
from importlib.resources import files
from pathlib import Path

import msgspec

from vercel_eval.errors import Refusal
from vercel_eval.images.commands import NPM_ALLOW_SCRIPTS, NPM_ALLOW_SOURCES
from vercel_eval.importers.agent_eval.experiment import Experiment, Settings
from vercel_eval.importers.conversion import (
    Conversion,
    ConvertedTask,
    SpecPart,
    read_text,
    without_empty,
)
from vercel_eval.importers.discovery import FoundTask
from vercel_eval.spec.host.files import list_host_files
from vercel_eval.spec.templates.rendering import escape_template

PROMPT = "PROMPT.md"
_TEST_FILES = ("EVAL.tsx", "EVAL.ts")  # the first that exists is run
_HELD_BACK = (PROMPT, *_TEST_FILES)
_NEVER_COPIED = (
    *(".git", ".next", "node_modules", ".DS_Store", "*.log", "build", "dist"),
    *("pnpm-lock.yaml", "package-lock.json"),
)
_NOT_SEEDED = tuple(f"**/{name}" for name in _HELD_BACK + _NEVER_COPIED)  # at any depth

_GRADER_FOLDER = "agent-eval-grader"
_GRADER_FILES = ("grade.mjs", "setup.mjs", "summary.mjs")
_CANNOT_GRADE = 3  # the exit code of grade.mjs for a test that needs what is not carried over

# A test file with one of these words blocks the spec. The grader catches a use that is indirect.
_UNSUPPORTED = {
    "toSatisfyCriterion": "starts a coding agent as a judge",
    "toScoreAtLeast": "starts a coding agent as a judge",
    "toContainText": "searches a CLI's own transcript",
    "transcriptPath": "reads a CLI's own transcript",
    "__agent_eval__/transcript.txt": "is a CLI's own transcript",
    "thinkingBlocks": "counts reasoning, which no grader sees",
}

_NPM_INSTALL = f"npm install --no-audit --no-fund {NPM_ALLOW_SCRIPTS} {NPM_ALLOW_SOURCES}"
# The project's own scripts need its files, so they run in seed.
_INSTALL_DEPENDENCIES = f"""\
npm pkg delete scripts
{_NPM_INSTALL} --cache .npm-cache
rm -r .npm-cache
"""
_COMMIT = """\
printf 'node_modules/\\n__agent_eval__/\\n' > .gitignore
git init -q
git config user.name agent-eval
git config user.email agent-eval@localhost
git add . ':!package-lock.json'
git commit -q -m init
"""


class _Manifest(msgspec.Struct, rename="camel"):
    """The keys of `package.json` that decide how an eval is imported."""

    type: str = "commonjs"
    workspaces: list[str] | dict[str, object] | None = None
    dependencies: dict[str, str] | None = None
    dev_dependencies: dict[str, str] | None = None
    optional_dependencies: dict[str, str] | None = None

    @property
    def needs_other_files(self) -> bool:
        """Whether npm needs more of the project than `package.json` to install the dependencies."""
        groups = (self.dependencies, self.dev_dependencies, self.optional_dependencies)
        sources = [source for group in groups for source in (group or {}).values()]
        return bool(self.workspaces) or any(it.startswith(("file:", ".")) for it in sources)


def evals_folder(folder: Path) -> Path:
    """Return the folder from which evals are named: a project's `evals`, or else `folder`."""
    is_project = (folder / "evals").is_dir() and not (folder / PROMPT).exists()
    return folder / "evals" if is_project else folder


def convert(task: FoundTask, experiment: Experiment, output: Path) -> ConvertedTask:
    """Return the eval's spec, and put the grader that it needs in `output`. Raises `Refusal`."""
    if output.resolve().is_relative_to(task.folder.resolve()):
        raise Refusal("the agent would get the files in --output: choose a folder outside the eval")
    conversion = Conversion(task.folder, task.target, task.name)
    for what in experiment.harmless:
        conversion.leave_out(what)
    for why in experiment.blockers:
        conversion.block(why)
    settings = experiment.settings
    image = _image(conversion)
    prompt = _prompt(task.folder / PROMPT)
    seed = _seed(conversion)
    check = _check(conversion, settings, output / _GRADER_FOLDER)
    spec = without_empty(
        version=1,
        name=conversion.name,
        blocked=conversion.blockers,
        trials=settings.runs if settings.runs > 1 else None,
        prompt=prompt,
        images={"project": image},
        sandboxes={"main": {"image": "project", "network": "all"}},
        seed=seed,
        agent={"tools": ["terminal", "process", "files"], "timeout": _seconds(settings)},
        scoring={"checks": [check]},
        verify=[{"name": "the agent finished", "effort": {"finished": True}}],
    )
    source = f"the experiment {experiment.name}" if experiment.name else "the default settings"
    return conversion.finish(spec, [f"Imported from the eval {task.name}, with {source}."])


def _prompt(path: Path) -> str:
    text = read_text(path)
    if not text.strip():
        raise Refusal(f"{path} is empty")
    return escape_template(text)


def _seconds(settings: Settings) -> str:
    return f"{settings.timeout:g}s"


def _image(conversion: Conversion) -> SpecPart:
    """An image with the dependencies alone, so that evals with the same ones share it."""
    image: SpecPart = {"base": "node24", "apt": ["git"], "npm": ["vitest@^3"]}
    if not _read_manifest(conversion.task / "package.json").needs_other_files:
        paths = [conversion.task / name for name in ("package.json", ".npmrc")]
        image["copy"] = {path.name: conversion.path(path) for path in paths if path.is_file()}
        image["run"] = [_INSTALL_DEPENDENCIES]
    return image


def _read_manifest(path: Path) -> _Manifest:
    try:
        manifest = msgspec.json.decode(read_text(path), type=_Manifest)
    except msgspec.ValidationError as error:
        raise Refusal(f"{path} is not a valid package.json: {error}") from None
    except msgspec.DecodeError as error:
        raise Refusal(f"{path} is not valid JSON: {error}") from None
    if manifest.type != "module":
        raise Refusal(f'{path} must have "type": "module"')
    return manifest


def _seed(conversion: Conversion) -> list[SpecPart]:
    project = conversion.path(conversion.task, _NOT_SEEDED)
    return [
        {"write": ".", "from": project, "exclude": list(_NOT_SEEDED)},
        {"run": _COMMIT},
        {"run": _NPM_INSTALL, "timeout": "10m"},
    ]


def _check(conversion: Conversion, settings: Settings, grader: Path) -> SpecPart:
    """One check for the tests and the scripts, since the format gives no partial credit."""
    arguments = [f"--script={script}" for script in settings.scripts]
    held_back = {}
    if settings.validation == "vitest":
        arguments.insert(0, f"--test={_test_file(conversion)}")
        held_back = _held_back_files(conversion)
    elif not settings.scripts:
        conversion.block("the experiment has neither tests nor `scripts`, so add a check")
    _write_grader(grader)
    command = {
        "run": f'node "$CHECK_FILES/grade.mjs" {shlex.join(arguments)}'.strip(),
        "files": held_back | {name: conversion.path(grader / name) for name in _GRADER_FILES},
        "timeout": _seconds(settings),
        "error_exit_code": _CANNOT_GRADE,
    }
    return {"name": "the eval passes", "command": command}


def _test_file(conversion: Conversion) -> str:
    """Return the name of the file to run, and block the spec if it needs what we lack."""
    names = os.listdir(conversion.task)  # the names are case-sensitive on any file system
    name = next((name for name in _TEST_FILES if name in names), None)
    if name is None:
        raise Refusal("it has neither an EVAL.ts nor an EVAL.tsx")
    tests = read_text(conversion.task / name)
    for word, what in _UNSUPPORTED.items():
        if word in tests:
            conversion.block(f"{name} uses `{word}`, which {what}")
    return name


def _held_back_files(conversion: Conversion) -> dict[str, str]:
    """The files that the workspace gets only for grading, as the grader's `files`."""
    excluded = list_host_files(".", conversion.task, [], exclude=_NOT_SEEDED).excluded
    return {
        f"held-back/{name}": conversion.path(conversion.task / name)
        for name in sorted(excluded)
        if Path(name).name in _HELD_BACK
    }


def _write_grader(folder: Path) -> None:
    """Copy the grader beside the specs, so that they do not depend on where we are installed."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in _GRADER_FILES:
        content = (files(__package__) / "grader" / name).read_bytes()
        target = folder / name
        if not target.exists():
            target.write_bytes(content)
        elif target.read_bytes() != content:
            raise Refusal(
                f"will not overwrite {target}, which differs: delete it, or choose another --output"
            )
