"""`vercel-eval init`."""

import shlex
import sys
from pathlib import Path

import click

from vercel_eval.authoring.starter import AGENTS_FILE, STARTERS, write_starter
from vercel_eval.report.terminal.screen import Screen


@click.command()
@click.argument("path", default="spec.yaml", type=click.Path(path_type=Path))
@click.option(
    "--starter",
    type=click.Choice(STARTERS),
    default="files",
    help="files (the default): the agent writes a file. tools: it calls mock tools. coding: hidden "
    "tests grade its fix. skill: an experiment with and without a skill.",
)
def init(path: Path, starter: str) -> None:
    """Write a small eval to start from, with its spec at PATH or in the folder PATH, and the
    schema for editors beside it.
    """
    spec = path if path.suffix in (".yaml", ".yml") else path / "spec.yaml"
    written = write_starter(starter, spec)
    commands = [["vercel-eval", "run", str(spec)], ["vercel-eval", "check", str(spec)]]
    agents = spec.with_name(AGENTS_FILE)
    if agents in written[1:]:
        commands.append(["vercel-eval", "run", str(spec), "--agents", str(agents)])
    lines = [f"Wrote {', '.join(map(str, written))}."]
    if any(file.parent != spec.parent for file in written):
        lines.append("In a Git checkout, `git add` them: of a folder, only tracked files are used.")
    lines += ["Next:", *(f"  {shlex.join(command)}" for command in commands)]
    if starter == "files":
        lines.append("Other starters: --starter tools, --starter coding, --starter skill")
    Screen(sys.stdout).block("\n".join(lines), "")
