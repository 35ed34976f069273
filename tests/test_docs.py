"""The manual's commands, flags and links exist. Its specs are run in test_shipped_specs.py."""

import re
import shlex

import click
import pytest

from harness import ROOT
from vercel_eval.cli.main import cli as commands

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/*/README.md"))]


def command_lines(page):
    blocks = "".join(re.findall(r"```(?:sh|console)\n(.*?)```", page.read_text(), re.DOTALL)).replace("\\\n", "")
    lines = re.findall(r"^(?:\$ )?(?:\w+=\S+ )*(?:\./)?vercel-eval (.*?)(?: [>|].*)?$", blocks, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def test_every_command_line_parses_and_every_link_leads_somewhere():
    lines = [line for page in PAGES for line in command_lines(page)]
    assert len(lines) > 10
    for name, *arguments in lines:
        command = commands.get_command(click.Context(commands), name)
        assert command, name
        command.make_parser(click.Context(command, **command.context_settings)).parse_args(arguments)
    for page in PAGES:
        for link in re.findall(
            r"\]\((?!https?:|#)([^)#]+)", re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
        ):
            assert (page.parent / link).exists(), (page, link)


@pytest.mark.parametrize("page", ["README.md", "docs/running.md"])
def test_a_first_walk_through(cli, page):
    """The README's spec, and the commands of these pages that look at a run."""
    cli.write("note.yaml", re.search(r"```yaml\n(.*?)```", PAGES[0].read_text(), re.DOTALL)[1])
    cli("run", ROOT / "specs/hello.yaml", "--keep=always").passed()
    lines = [line for line in command_lines(ROOT / page) if "last" in line or "note.yaml" in line]
    assert lines
    for line in lines:
        cli(*line).passed()
