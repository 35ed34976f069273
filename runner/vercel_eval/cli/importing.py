"""`vercel-eval import`."""

import os
import shlex
import sys
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import click

from vercel_eval.errors import Problem, Refusal, SpecError, explain
from vercel_eval.importers.agent_eval.convert import PROMPT, evals_folder
from vercel_eval.importers.agent_eval.convert import convert as convert_eval
from vercel_eval.importers.agent_eval.experiment import choose_experiment
from vercel_eval.importers.conversion import ConvertedTask
from vercel_eval.importers.discovery import FoundTask, find_tasks
from vercel_eval.importers.harbor.convert import convert as convert_harbor_task
from vercel_eval.report.terminal.problems import show_problems
from vercel_eval.report.terminal.screen import Screen
from vercel_eval.spec.load import load
from vercel_eval.text import plural

_folder_argument = click.argument(
    "folder", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path)
)
_output_option = click.option(
    "--output",
    metavar="DIR",
    default=".",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the specs go; by default the current folder.",
)


@click.group("import")
def import_() -> None:
    """Turn tasks written for another runner into specs."""


@import_.command()
@_folder_argument
@_output_option
def harbor(folder: Path, output: Path) -> int:
    """Write a spec for the Harbor task in DIR, or for each task at any depth in it."""
    return _import_tasks(
        folder,
        output,
        noun="Harbor task",
        markers=["task.toml"],
        convert=convert_harbor_task,
        run_flags=["--backend", "docker"],
    )


@import_.command("agent-eval")
@_folder_argument
@_output_option
@click.option(
    "--experiment",
    metavar="NAME",
    help="The experiment, or its file, with `scripts`, `timeout` and `runs`. Node.js runs it.",
)
def agent_eval(folder: Path, output: Path, experiment: str | None) -> int:
    """Write a spec for each folder in DIR that has a PROMPT.md and an EVAL.ts."""
    evals = evals_folder(folder)
    chosen = choose_experiment(evals, experiment)
    return _import_tasks(
        evals,
        output,
        noun="eval",
        markers=[PROMPT],
        convert=lambda task: convert_eval(task, chosen, output),
        run_flags=["--agent", "nop"],
    )


def _import_tasks(
    folder: Path,
    output: Path,
    *,
    noun: str,
    markers: Collection[str],
    convert: Callable[[FoundTask], ConvertedTask],
    run_flags: Sequence[str],
) -> int:
    """Import each task that can be imported, name the others, and return the exit code."""
    tasks, unreadable = find_tasks(folder, markers, output)
    if not tasks and not unreadable:
        wanted = " or ".join(markers)
        raise Refusal(f"no {noun} in {folder}: neither it nor a folder below it has a {wanted}")
    out, errors = Screen(sys.stdout), Screen(sys.stderr)
    for path, cause in unreadable.items():
        errors.line(("Not imported", "red"), f" {path}: {cause}")
    imported = []
    for task in tasks:
        try:
            converted = convert(task)
            _save(converted, out, errors)
        except SpecError as error:
            errors.line(("Not imported", "red"), f" {task.folder}:")
            show_problems(errors, error.problems)
        except Exception as error:  # whatever one task raises, the others are still imported
            errors.line(("Not imported", "red"), f" {task.folder}: {explain(error)}")
        else:
            imported.append(converted)
    total = len(tasks) + len(unreadable)
    _show_summary(out, imported, total, noun)
    if imported:
        path = imported[0].target if len(imported) == 1 else output
        out.line(f"Next: {shlex.join(['vercel-eval', 'run', str(path), *run_flags])}")
    return 0 if len(imported) == total else 2


def _save(converted: ConvertedTask, out: Screen, errors: Screen) -> None:
    """Write the spec unless it is there already, and say so. Raises `Refusal`."""
    target, content = converted.target, converted.text.encode()
    if not os.path.lexists(target):
        warnings = _write_if_valid(target, content)
        out.line(("Wrote", "green"), f" {target}")
    elif target.is_file() and target.read_bytes() == content:
        warnings = load(target).warnings
        out.line(f"Unchanged {target}")
    else:
        raise Refusal(
            f"will not overwrite {target}, which differs: delete it, or choose another --output"
        )
    for why in converted.blockers:
        out.line(("  changes the score: ", "red"), why)
    if not converted.blockers:  # the warnings would only repeat the blockers
        show_problems(errors, warnings, "warning")


def _write_if_valid(target: Path, content: bytes) -> Sequence[Problem]:
    """Write a new spec and return its warnings. Raises `Refusal`."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.touch(exist_ok=False)
    except OSError as error:
        raise Refusal(f"cannot write {error.filename}: {error.strerror}") from None
    try:
        target.write_bytes(content)
        return load(target).warnings
    except BaseException:
        target.unlink()  # one invalid spec would keep `run` from loading the whole folder
        raise


def _show_summary(out: Screen, imported: Sequence[ConvertedTask], total: int, noun: str) -> None:
    harmless = dict.fromkeys(what for each in imported for what in each.harmless)
    if harmless:
        out.line(f"Left out as harmless: {'; '.join(harmless)}.")
    out.line(f"Imported {len(imported)} of {plural(total, noun)}.")
    if blocked := sum(bool(each.blockers) for each in imported):
        out.line(f"`run` refuses {plural(blocked, 'spec')} until you remove `blocked` there.")
