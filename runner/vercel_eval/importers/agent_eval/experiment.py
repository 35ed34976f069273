"""Reads the settings of an experiment. It is a TypeScript module, so Node.js evaluates it."""

import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from vercel_eval.errors import Refusal
from vercel_eval.json_types import JsonObject
from vercel_eval.text import clip

# JSON would drop a function, and a `setup` must not go unnoticed.
_EXPORT_SETTINGS = """
import { writeFileSync } from "node:fs";
const [module, output] = process.argv.slice(1);
const settings = (await import(module)).default ?? null;
const withFunctions = (key, value) => (typeof value === "function" ? "a function" : value);
writeFileSync(output, JSON.stringify(settings, withFunctions));
process.exit(0);
"""
_EVALUATION_TIMEOUT = 120  # seconds
_SUFFIXES = (".ts", ".mts", ".js", ".mjs")

# The keys that have no bearing on how an attempt is graded, each with the words of the notice.
_HARMLESS = {
    "agent": "the experiment's agent and model (choose them with --agent)",
    "model": "the experiment's agent and model (choose them with --agent)",
    "evals": "the experiment's choice of `evals` (each eval gets a spec)",
    "earlyExit": "`earlyExit` (every trial runs, and the results have pass@k)",
    "sandbox": "`sandbox` (choose it with --backend)",
    "brands": "`brands`",
    "copyFiles": "`copyFiles`",
    "judge": "`judge`",
    "onRunComplete": "`onRunComplete`",
}


class Settings(msgspec.Struct, frozen=True):
    """The keys of an experiment that a spec carries over, with the format's defaults."""

    scripts: tuple[str, ...] = ()
    timeout: Annotated[float, msgspec.Meta(gt=0)] = 600
    runs: Annotated[int, msgspec.Meta(ge=1)] = 1
    validation: Literal["vitest", "none"] = "vitest"


@dataclass(frozen=True)
class Experiment:
    settings: Settings
    name: str = ""  # empty for the format's defaults
    harmless: tuple[str, ...] = ()
    blockers: tuple[str, ...] = ()


def choose_experiment(evals: Path, chosen: str | None) -> Experiment:
    """Return the experiment that `chosen` names, as a file or by name. Raises `Refusal`.

    Without a choice it is the format's defaults, unless the project of `evals` has experiments.
    """
    known = _experiments_beside(evals)
    names = ", ".join(known)
    if chosen is None:
        if known:
            raise Refusal(
                "these evals have experiments, whose `scripts` and `timeout` decide verdicts. "
                f"Add --experiment NAME, which runs that file with Node.js. The names are {names}"
            )
        return Experiment(Settings())
    file = known.get(chosen, Path(chosen))
    if not file.is_file():
        hint = f"the names are {names}" if known else "give the path of its file"
        raise Refusal(f"--experiment {chosen}: there is no such experiment; {hint}")
    return _read_experiment(file)


def _experiments_beside(evals: Path) -> dict[str, Path]:
    """The experiments of the nearest project, which has the folders `evals` and `experiments`."""
    for folder in (evals.resolve(), *evals.resolve().parents):
        experiments = folder.parent / "experiments"
        if folder.name == "evals" and experiments.is_dir():
            return {
                file.relative_to(experiments).with_suffix("").as_posix(): file
                for file in sorted(experiments.rglob("*"))
                if file.suffix in _SUFFIXES
            }
    return {}


def _read_experiment(file: Path) -> Experiment:
    try:
        exported = msgspec.json.decode(_evaluate(file), type=JsonObject)
        settings = msgspec.convert(exported, Settings)
    except msgspec.ValidationError as error:
        raise Refusal(f"the default export of {file} is not an experiment: {error}") from None
    carried_over = {field.name for field in msgspec.structs.fields(Settings)}
    others = [key for key, value in exported.items() if value and key not in carried_over]
    return Experiment(
        settings,
        file.stem,
        harmless=tuple(_HARMLESS[key] for key in others if key in _HARMLESS),
        blockers=tuple(
            f"the experiment's `{key}` has no equivalent" for key in others if key not in _HARMLESS
        ),
    )


def _evaluate(file: Path) -> bytes:
    """Return the module's default export as JSON. It goes through a file, as a module may print."""
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "settings.json")
        command = ["node", "--input-type=module", "--eval", _EXPORT_SETTINGS]
        try:
            done = subprocess.run(
                [*command, file.resolve().as_uri(), str(output)],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_EVALUATION_TIMEOUT,
            )
        except FileNotFoundError:
            raise Refusal(f"cannot evaluate {file}: there is no `node` on the PATH") from None
        except subprocess.TimeoutExpired:
            raise Refusal(f"cannot evaluate {file}: it ran for {_EVALUATION_TIMEOUT} s") from None
        if not output.exists():
            raise Refusal(
                f"cannot evaluate {file}. TypeScript needs Node.js 22.18 or later, and the file's "
                "imports must be installed. Or pass a .mjs file such as "
                "`export default {scripts: ['build'], timeout: 720}`. Node.js said:\n"
                + clip(done.stderr.decode(errors="replace").strip(), 1000)
            )
        return output.read_bytes()
