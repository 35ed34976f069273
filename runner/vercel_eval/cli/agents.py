"""`vercel-eval agents`."""

import sys
from pathlib import Path

import click
from msgspec import Struct

from vercel_eval.cli.common.output import print_json
from vercel_eval.cli.common.streams import require_stdout_written
from vercel_eval.errors import Problem, SpecError
from vercel_eval.report.terminal.screen import Screen
from vercel_eval.spec.presets import preset_files, read_preset, user_presets_folder
from vercel_eval.text import as_text


class PresetSummary(Struct, frozen=True, kw_only=True):
    name: str
    version: str
    speaks: list[str]
    description: str
    file: str


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print the list as JSON.")
def agents(as_json: bool) -> None:
    """List the presets that --agent and `use` can name."""
    presets = [_summarize(name, file) for name, file in sorted(preset_files().items())]
    if as_json:
        print_json(presets)
    else:
        _show(presets)
    require_stdout_written()


def _summarize(name: str, file: Path) -> PresetSummary:
    problems: list[Problem] = []
    preset = read_preset(file, problems)
    if problems:
        raise SpecError(*problems)
    version, description = preset.find("version"), preset.find("description")
    speaks = preset.find("command", "speaks")
    return PresetSummary(
        name=name,
        version=as_text(version.plain()) if version else "",
        speaks=[as_text(each.plain()) for each in speaks.items] if speaks else [],
        description=as_text(description.plain()) if description else "",
        file=str(file),
    )


def _show(presets: list[PresetSummary]) -> None:
    screen = Screen(sys.stdout)
    rows = [("preset", "version", "speaks", "")]
    rows += [
        (each.name, each.version, ", ".join(each.speaks), each.description) for each in presets
    ]
    screen.table(rows)
    screen.line()
    screen.line("Run one with: vercel-eval run SPEC --agent PRESET:PROVIDER:MODEL")
    screen.line(f"Your own go in {user_presets_folder()}")
